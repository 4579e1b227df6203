//! The passes of a single operator's workload.

use anyhow::Result;
use convkit_geometry::columns::{ColumnsGeometry, ColumnsRequest, Fold, Unfold};
use convkit_geometry::glu::Glu;
use convkit_geometry::resample::{self, Target};
use convkit_geometry::row::{Row, RowRequest};
use convkit_geometry::sparse::{
    Grid, Map, PoolGeometry, Scale, Sites, SparseConv, SparseGeometry, SparseSum, Window,
};
use convkit_geometry::{Activation, Op, internal};
use convkit_workloads::activation_named;
use convkit_workloads::layer::{self, Workload};
use convkit_workloads::network::ConvSpec;

use super::layer::{Layer, Pass};
use super::operators::{self, NormLayer};

/// Its forward pass in inference if that differs from training's, and then the passes of training.
pub fn workload_layer(name: &str, workload: &Workload) -> Result<Layer> {
    let mut passes = Pass::training(ops(workload, true)?, true);
    if let Workload::MaxPool(_) | Workload::Norm(layer::Norm { norm: layer::NormKind::Batch, .. }) =
        workload
    {
        passes.insert(0, Pass { name: "inference", ops: ops(workload, false)? });
    }
    Ok(Layer { name: name.to_owned(), passes })
}

fn ops(workload: &Workload, training: bool) -> Result<Vec<Op>> {
    let op = match workload {
        Workload::Conv2d(layer) | Workload::Conv3d(layer) => conv(layer, false)?,
        Workload::ConvTranspose3d(layer) => conv(layer, true)?,
        Workload::RowConv(layer) => row(layer)?,
        Workload::Im2col(layer) => Unfold { geometry: columns(layer)? }.into(),
        Workload::Col2im(layer) => Fold { geometry: columns(layer)? }.into(),
        Workload::MaxPool(pool) => operators::max_pool(pool)?,
        Workload::AvgPool(pool) => {
            let request = operators::pool_request(pool)?;
            operators::resample(resample::average(&request, true, &pool.input)?)
        }
        Workload::AdaptiveAvgPool(layer) | Workload::Resize(layer) => resize(layer)?,
        Workload::Norm(layer) => return norm(layer).ops(&layer.input, training),
        Workload::Activation(layer) => {
            operators::activate(&layer.input, activation_named(Some(&layer.activation))?)
        }
        Workload::Glu(layer) => Glu::new(&layer.input, layer.axis)?.into(),
        Workload::SparseConv(layer) => sparse_conv(layer)?,
        Workload::SparsePool(layer) => sparse_average(layer)?,
    };
    Ok(vec![op])
}

fn conv(layer: &layer::Conv, transposed: bool) -> Result<Op> {
    let spec = ConvSpec {
        channels: layer.out_channels,
        kernel: layer.kernel.clone(),
        stride: layer.stride.clone(),
        padding: layer.padding.clone(),
        dilation: vec![1; layer.stride.len()],
        groups: layer.groups,
        bias: layer.bias,
    };
    Ok(operators::conv(&spec, &layer.input, transposed)?.into())
}

fn row(layer: &layer::Row) -> Result<Op> {
    let request = RowRequest {
        stride: 1,
        dilation: 1,
        padding: layer.padding,
        channels_first: layer.feature_first,
        activation: if layer.silu { Activation::Silu } else { Activation::Identity },
        lengths: None,
    };
    let geometry = request.geometry(&layer.input, [layer.channels(), 1, layer.kernel], None)?;
    Ok(Row { geometry, bias: layer.bias }.into())
}

fn columns(layer: &layer::Columns) -> Result<ColumnsGeometry> {
    let windows = operators::windows(&layer.stride, &layer.padding)?;
    Ok(ColumnsRequest { kernel: layer.kernel.clone(), windows }.unfold(&layer.image)?)
}

fn resize(layer: &layer::Resize) -> Result<Op> {
    match &layer.mode {
        Some(mode) => operators::resize(&layer.input, Target::Size(layer.size.clone()), mode),
        None => Ok(operators::resample(resample::adaptive_average(&layer.size, &layer.input)?)),
    }
}

fn norm(layer: &layer::Norm) -> NormLayer {
    let groups = layer.groups.unwrap_or(1);
    NormLayer { kind: layer.norm, groups, residual: false, activation: Activation::Identity }
}

fn sparse_conv(layer: &layer::Sparse) -> Result<Op> {
    let map = kernel_map(layer, false)?;
    let geometry = SparseGeometry { map, inputs: layer.channels, outputs: layer.channels };
    Ok(SparseConv { geometry, transposed: false, bias: false }.into())
}

fn sparse_average(layer: &layer::Sparse) -> Result<Op> {
    let geometry = PoolGeometry { map: kernel_map(layer, true)?, channels: layer.channels };
    Ok(SparseSum { geometry, scale: Scale::ByResult }.into())
}

fn kernel_map(layer: &layer::Sparse, pooling: bool) -> Result<Map> {
    let sites = Sites::new(&layer.scan.generated(), Grid::new(3))?;
    let window = Window::new([layer.kernel; 3]).with_stride([layer.stride; 3]);
    Ok(internal::down(&sites, &window, None, pooling)?.1)
}
