//! The workload file.

use std::path::Path;

use anyhow::Result;
use burn_convkit::ConvkitBackend;
use convkit_workloads::layer::Workload;
use convkit_workloads::{entries, read_entries};

use crate::timing::Subject;
use crate::{columns, conv, layers, pools, row, sparse};

/// `gemm` keeps convolutions on the direct path, and `scans` replaces the generated scans.
pub fn subject<B: ConvkitBackend>(
    workload: &Workload,
    gemm: bool,
    scans: Option<&Path>,
    device: &B::Device,
) -> Result<Subject> {
    match workload {
        Workload::Conv2d(layer) => conv::conv2d::<B>(layer, gemm, device),
        Workload::Conv3d(layer) => conv::conv3d::<B>(layer, gemm, device),
        Workload::ConvTranspose3d(layer) => conv::conv_transpose3d::<B>(layer, device),
        Workload::RowConv(layer) => row::subject::<B>(*layer, device),
        Workload::Im2col(layer) => columns::subject::<B>(layer, false, device),
        Workload::Col2im(layer) => columns::subject::<B>(layer, true, device),
        Workload::MaxPool(layer) => pools::pool_subject::<B>(layer, true, device),
        Workload::AvgPool(layer) => pools::pool_subject::<B>(layer, false, device),
        Workload::AdaptiveAvgPool(layer) | Workload::Resize(layer) => {
            pools::resize_subject::<B>(layer, device)
        }
        Workload::Norm(layer) => layers::norm_subject::<B>(layer, device),
        Workload::Activation(layer) => layers::activation_subject::<B>(layer, device),
        Workload::Glu(layer) => layers::glu_subject::<B>(layer, device),
        Workload::SparseConv(layer) => sparse::subject::<B>(layer, true, scans, device),
        Workload::SparsePool(layer) => sparse::subject::<B>(layer, false, scans, device),
    }
}

/// The workloads whose name contains `filter`. The others need not be of a known operator.
pub fn load(path: Option<&Path>, filter: &str) -> Result<Vec<(String, Workload)>> {
    match path {
        Some(path) => read_entries(path, filter),
        None => entries(include_str!("../workloads.json"), filter),
    }
}

#[test]
fn the_listed_layers_are_workloads() {
    assert!(entries::<Workload>(include_str!("../layers.json"), "").unwrap().len() > 20);
}

#[test]
fn every_built_in_workload_can_be_set_up() {
    for (name, workload) in load(None, "").unwrap() {
        if let Err(error) =
            subject::<burn::backend::Flex>(&workload, false, None, &Default::default())
        {
            panic!("{name}: {error:#}");
        }
    }
}
