//! The cases that PyTorch answered, wherever Burn has a function for them.

use std::collections::BTreeSet;
use std::path::Path;

use burn::backend::{Flex, NdArray};
use burn::prelude::*;
use burn::tensor::DType;
use burn::tensor::ops::{InterpolateMode, InterpolateOptions};
use burn_convkit::Convkit;
use convkit_harness::visible_files;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::layer::{Layer, Windows};
use crate::support::{assert_close, with_kernels};

pub fn saved(file: &SafeTensors, name: &str) -> Option<TensorData> {
    let view = file.tensor(name).ok()?;
    let dtype = if view.dtype() == Dtype::F32 { DType::F32 } else { DType::F64 };
    let bytes = burn::tensor::Bytes::from_bytes_vec(view.data().to_vec());
    Some(TensorData::from_bytes(bytes, view.shape(), dtype))
}

fn option<T: DeserializeOwned>(case: &Value, name: &str) -> Option<T> {
    T::deserialize(case.get(name)?).ok()
}

/// Unless its padding differs between the ends of an axis.
fn windows(case: &Value) -> Option<Windows> {
    let padding: Vec<[usize; 2]> = option(case, "padding")?;
    let even = |&[before, after]: &[usize; 2]| (before == after).then_some(before);
    Some(Windows {
        kernel: option(case, "kernel")?,
        stride: option(case, "stride")?,
        dilation: option(case, "dilation").unwrap_or(vec![1; padding.len()]),
        padding: padding.iter().map(even).collect::<Option<_>>()?,
    })
}

/// Unless Burn lacks it.
fn layer(case: &Value, rank: usize) -> Option<Layer> {
    let groups = || option(case, "groups");
    let ceil_mode = || option(case, "ceil_mode");
    let size = || option(case, "size");
    let is = |name: &str, plain: &str| case.get(name).is_none_or(|value| value == plain);
    Some(match case["op"].as_str()? {
        _ if !is("activation", "identity") || !is("padding_mode", "zeros") => return None,
        "conv1d" | "conv2d" | "conv3d" => {
            Layer::Conv { windows: windows(case)?, groups: groups()? }
        }
        "conv_transpose1d" | "conv_transpose2d" | "conv_transpose3d" => Layer::ConvTranspose {
            windows: windows(case)?,
            groups: groups()?,
            output_padding: option(case, "output_padding")?,
        },
        _ if rank > 2 => return None,
        "max_pool" => Layer::MaxPool { windows: windows(case)?, ceil_mode: ceil_mode()? },
        "avg_pool" => Layer::AvgPool {
            windows: windows(case)?,
            ceil_mode: ceil_mode()?,
            counts_padding: option(case, "count_padding")?,
        },
        "adaptive_avg_pool" => Layer::AdaptiveAvgPool { size: size()? },
        "resize" => {
            let mode = match case["mode"].as_str()? {
                "nearest" => InterpolateMode::Nearest,
                "linear" => InterpolateMode::Bilinear,
                _ => return None,
            };
            let options = InterpolateOptions::new(mode);
            let options = options.with_align_corners(option(case, "align_corners")?);
            Layer::Interpolate { size: size()?, options }
        }
        _ => return None,
    })
}

/// The `op` of the case at `path`, if Burn has it.
fn check<B: Backend>(path: &Path) -> Option<String> {
    let bytes = std::fs::read(path).unwrap();
    let (_, header) = SafeTensors::read_metadata(&bytes).unwrap();
    let case: Value = serde_json::from_str(&header.metadata().as_ref()?["case"]).unwrap();
    let file = SafeTensors::deserialize(&bytes).unwrap();
    let name = path.display().to_string();
    if file.tensor("residual").is_ok() || file.tensor("input").ok()?.data().is_empty() {
        return None;
    }
    let layer = layer(&case, saved(&file, "input")?.shape.len() - 2)?;
    let all =
        |names: &[&str]| -> Vec<_> { names.iter().filter_map(|name| saved(&file, name)).collect() };
    let operands = all(&["input", "weight", "bias"]);
    let want = all(&["output", "grad_input", "grad_weight", "grad_bias"]);
    // Burn keeps a last window that starts after the input, and PyTorch drops it.
    if case["ceil_mode"] == true && layer.infer::<Flex>(&operands).shape != want[0].shape {
        return None;
    }
    let grad = saved(&file, "grad_output");
    let (got, kernels) = with_kernels(|| layer.train::<B>(&operands, grad.as_ref(), DType::F32));
    // As for our own layers, Winograd's F(4, 3) is allowed more.
    let may_use_winograd = matches!(layer, Layer::Conv { .. } | Layer::ConvTranspose { .. });
    assert_close(&got, &want, if may_use_winograd { 1e-4 } else { 1e-5 }, &name);
    assert!(kernels.len() >= want.len(), "{name} ran only {kernels:?}");
    option(&case, "op")
}

fn cases_pass<B: Backend>() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("cases");
    let files = ["dense", "layers"].map(|folder| visible_files(&cases.join(folder)).unwrap());
    let ops: BTreeSet<_> = files.concat().iter().filter_map(|path| check::<B>(path)).collect();
    assert_eq!(ops.len(), 10, "six convolutions, three pools and resizing, but {ops:?}");
}

#[test]
fn flex() {
    cases_pass::<Convkit<Flex>>();
}

#[test]
fn ndarray() {
    cases_pass::<Convkit<NdArray>>();
}
