//! Sparse cases.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use burn::prelude::*;
use burn_convkit::sparse::{Grid, KernelMap, PoolMode, Sites, SparseTensor, Window};
use burn_convkit::{ConvkitBackend, generic, ops};
use convkit_harness::backward_from;

use crate::case::Case;
use crate::results::{TOLERANCE, leaf};

pub(crate) fn run<B: ConvkitBackend>(case: &Case<B>, generic: bool) -> Result<()> {
    let stride: Vec<usize> = case.option("tensor_stride")?;
    let mut grid = Grid::new(stride.len()).with_stride(stride);
    if let Some(shape) = case.option::<Option<Vec<usize>>>("spatial_shape")? {
        grid = grid.with_shape(shape);
    }
    let sites = Sites::new(&case.integers("coordinates")?, grid)?;
    let expected = case.integers("output_coordinates")?;

    let input = leaf(case.given::<2>("input")?);
    let weight = case.optional::<3>("weight")?.map(leaf);
    // MinkowskiEngine's bias is `[1, channels]`.
    let bias = case.optional::<2>("bias")?.map(leaf);
    let flat_bias = bias.clone().map(|bias| bias.squeeze_dim(0));

    let (output, found) = if case.op() == "sparse_global_pool" {
        let items = (0..sites.batch_size() as i32)
            .flat_map(|item| [vec![item], vec![0; sites.grid().axes()]].concat());
        (global_pool(&sites, input.clone(), mode(case)?, generic)?, items.collect())
    } else {
        let map = kernel_map(case, &sites, &expected)?;
        let output = match (weight.clone(), generic) {
            (Some(weight), false) => ops::sparse_conv(input.clone(), &map, weight, flat_bias),
            (Some(weight), true) => generic::sparse_conv(input.clone(), &map, weight, flat_bias),
            (None, false) => ops::sparse_pool(input.clone(), &map, mode(case)?),
            (None, true) => generic::sparse_pool(input.clone(), &map, mode(case)?),
        };
        (output?, map.output_sites().context("no output sites")?.coordinates().to_vec())
    };

    let [expected_rows, own_rows] = matching(&found, &expected, 1 + sites.grid().axes())?;
    let grads = backward_from(output.clone(), case.given_rows("grad_output", &expected_rows)?);
    case.expect_rows("output", output.inner(), &own_rows, TOLERANCE)?;
    case.expect("grad_input", input.grad(&grads), TOLERANCE)?;
    weight.map_or(Ok(()), |weight| case.expect("grad_weight", weight.grad(&grads), TOLERANCE))?;
    bias.map_or(Ok(()), |bias| case.expect("grad_bias", bias.grad(&grads), TOLERANCE))
}

fn mode<B: Backend>(case: &Case<B>) -> Result<PoolMode> {
    Ok(match case.option::<Option<String>>("mode")?.as_deref() {
        None | Some("sum") => PoolMode::Sum,
        Some("avg") => PoolMode::Average,
        Some("max") => PoolMode::Max,
        Some(other) => bail!("unknown mode {other:?}"),
    })
}

fn kernel_map<B: Backend>(case: &Case<B>, sites: &Sites, expected: &[i32]) -> Result<KernelMap> {
    let per_axis = |name| case.option::<Vec<usize>>(name);
    let stride = per_axis("stride")?;
    let window = Window::new(per_axis("kernel")?)
        .with_stride(stride.clone())
        .with_dilation(per_axis("dilation")?);
    let target = || {
        let finer: Vec<usize> =
            sites.grid().stride().iter().zip(&stride).map(|(coarse, step)| coarse / step).collect();
        Sites::new(
            expected,
            Grid::new(finer.len()).with_stride(finer).with_batch_size(sites.batch_size()),
        )
    };
    Ok(match case.op() {
        "sparse_conv" => KernelMap::conv(sites, &window, None),
        "sparse_conv_window" => {
            KernelMap::conv(sites, &window.with_padding(case.option::<Vec<_>>("padding")?), None)
        }
        "sparse_conv_transpose" => KernelMap::conv_transpose(sites, &window, Some(&target()?)),
        "sparse_conv_generative" => KernelMap::conv_transpose(sites, &window, None),
        "sparse_pool" => KernelMap::pool(sites, &window, None),
        "sparse_unpool" => KernelMap::unpool(sites, &window, Some(&target()?)),
        op => bail!("unknown op {op:?}"),
    }?)
}

fn global_pool<B: ConvkitBackend>(
    sites: &Sites,
    input: Tensor<B, 2>,
    mode: PoolMode,
    generic: bool,
) -> Result<Tensor<B, 2>> {
    if !generic {
        return Ok(SparseTensor::new(sites.clone(), input)?.global_pool(mode)?);
    }
    let pairs: Vec<_> = (0..sites.len()).map(|row| (row, sites.site(row)[0] as usize)).collect();
    Ok(generic::sparse_pool(
        input,
        &KernelMap::from_pairs(sites.len(), sites.batch_size(), &[pairs])?,
        mode,
    )?)
}

/// The expected row of each row that was found, and the other way round.
fn matching(found: &[i32], expected: &[i32], width: usize) -> Result<[Vec<usize>; 2]> {
    ensure!(
        found.len() == expected.len(),
        "there are {} output sites, not {}",
        found.len() / width,
        expected.len() / width
    );
    let rows_in = |within: &[i32], of: &[i32]| {
        let rows: HashMap<&[i32], usize> = within.chunks(width).zip(0..).collect();
        let row = |site| {
            rows.get(site)
                .copied()
                .with_context(|| format!("only one side has the output site {site:?}"))
        };
        of.chunks(width).map(row).collect::<Result<Vec<_>>>()
    };
    Ok([rows_in(expected, found)?, rows_in(found, expected)?])
}
