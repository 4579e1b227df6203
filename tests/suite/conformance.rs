//! The cases that PyTorch, MinkowskiEngine and spconv answered.

use burn::backend::{Flex, NdArray};
use burn_convkit::ConvkitBackend;
use convkit_harness::Job;
use convkit_tests::{Conformance, Precision};
use safetensors::SafeTensors;
use serde_json::Value;

use crate::support::fixture;

fn passes<B: ConvkitBackend>(generic: bool, dtype: Precision) {
    for folder in ["cases/dense", "cases/layers", "cases/sparse"].map(fixture) {
        let files = std::fs::read_dir(&folder).unwrap().count();
        let report = Conformance { folder, generic, dtype, filter: String::new() }
            .run::<B>(&Default::default())
            .unwrap();
        assert!(report.failures.is_empty(), "{:#?}", report.failures);
        assert!(files > 0 && report.passed >= files);
    }
}

fn kernels_pass<B: ConvkitBackend>() {
    passes::<B>(false, Precision::F32);
}

on_every_backend!(kernels_pass);

#[test]
fn cpu_kernels_pass_in_f64() {
    passes::<NdArray>(false, Precision::F64);
    passes::<Flex>(false, Precision::F64);
}

/// These are the cases that `scripts/check-gpu` runs in f16 and TF32.
#[test]
fn convolutions_pass_in_f16() {
    for folder in ["cases/dense", "cases/sparse"].map(fixture) {
        let filter = "conv".to_owned();
        let report = Conformance { folder, generic: false, dtype: Precision::F16, filter }
            .run::<Flex>(&Default::default())
            .unwrap();
        assert!(report.failures.is_empty(), "{:#?}", report.failures);
        assert!(report.passed > 20);
    }
}

#[test]
fn the_generic_path_passes() {
    for dtype in [Precision::F32, Precision::F64] {
        passes::<NdArray>(true, dtype);
        passes::<Flex>(true, dtype);
    }
}

#[test]
fn a_wrong_answer_an_unknown_op_and_a_broken_file_all_fail() {
    let folder = tempfile::tempdir().unwrap();
    let case = std::fs::read(fixture("cases/dense/conv3d-depthwise.safetensors")).unwrap();
    let op = case.windows(6).position(|bytes| bytes == b"conv3d").unwrap();
    let mut wrong = case.clone();
    let mut unknown = case.clone();
    wrong[case.len() - 4..].copy_from_slice(&1e3f32.to_le_bytes());
    unknown[op + 4] = b'9';
    for (name, bytes) in [("broken", &case[..100]), ("unknown", &unknown), ("wrong", &wrong)] {
        std::fs::write(folder.path().join(format!("{name}.safetensors")), bytes).unwrap();
    }
    let report = Conformance { folder: folder.path().into(), ..Default::default() }
        .run::<Flex>(&Default::default())
        .unwrap();
    assert_eq!(report.passed, 0);
    assert!(report.failures[0].starts_with("broken.safetensors: "));
    assert_eq!(report.failures[1], "unknown.safetensors: unknown op \"conv9d\"");
    assert!(
        report.failures[2].starts_with("wrong.safetensors (Auto): output is off by"),
        "{}",
        report.failures[2]
    );
}

/// Run as a plain convolution, such a case would fail with a misleading error, or even pass.
#[test]
fn an_unknown_activation_or_padding_mode_fails_by_name() {
    let case = std::fs::read(fixture("cases/dense/conv3d-depthwise.safetensors")).unwrap();
    let tensors = SafeTensors::deserialize(&case).unwrap();
    let (_, header) = SafeTensors::read_metadata(&case).unwrap();
    let options: Value =
        serde_json::from_str(&header.metadata().as_ref().unwrap()["case"]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (option, value) in [("activation", "mystery"), ("padding_mode", "elsewhere")] {
        let mut options = options.clone();
        options[option] = value.into();
        let metadata = [("case".into(), options.to_string())].into();
        let path = folder.path().join(format!("{option}.safetensors"));
        safetensors::serialize_to_file(tensors.tensors(), Some(metadata), &path).unwrap();
    }
    let report = Conformance { folder: folder.path().into(), ..Default::default() }
        .run::<Flex>(&Default::default())
        .unwrap();
    let expected = [
        "activation.safetensors: unknown activation \"mystery\"",
        "padding_mode.safetensors: unknown padding mode \"elsewhere\"",
    ];
    assert_eq!(report.failures, expected);
    assert_eq!(report.passed, 0);
}
