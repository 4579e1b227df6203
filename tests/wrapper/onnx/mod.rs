//! A model as burn-onnx wrote it. `make_tiny.py` says how.

#[allow(clippy::all, dead_code, unused_imports, reason = "it is generated")]
#[rustfmt::skip]
mod tiny;

use std::path::Path;

use burn::backend::Flex;
use burn::tensor::DType;
use burn_convkit::Convkit;
use safetensors::SafeTensors;

use crate::pytorch::saved;
use crate::support::{assert_close, tensor, with_kernels};

#[test]
fn a_generated_model_gives_onnx_runtimes_output_by_our_kernels() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("wrapper/onnx");
    let bytes = std::fs::read(folder.join("sample.safetensors")).unwrap();
    let sample = SafeTensors::deserialize(&bytes).unwrap();
    let [input, want] = ["input", "output"].map(|name| saved(&sample, name).unwrap());

    let weights = folder.join("tiny.bpk");
    let model = tiny::Model::<Convkit<Flex>>::from_file(weights, &Default::default());
    for conv in ["Conv", "PackedConv"] {
        let (got, kernels) = with_kernels(|| model.forward(tensor(&input, DType::F32)));
        assert_close(&[got.into_data()], std::slice::from_ref(&want), 1e-5, "tiny.onnx");
        let runs = |name| kernels.iter().filter(|kernel| *kernel == name).count();
        assert_eq!([conv, "MaxPool", "Resample"].map(runs), [3, 1, 2], "{kernels:?}");
    }
}
