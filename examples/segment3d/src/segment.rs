//! Labels a scan of any size, a window at a time.

use anyhow::Result;
use burn_convkit::ConvkitBackend;
use burn_convkit::tiled::{Blend, Slab, Tiling};
use convkit_harness::progress_bar;
use ndarray::{ShapeBuilder, s};

use crate::model::{UNet, UNetConfig};
use crate::resample;
use crate::scan::{Labels, Scan};
use crate::window::Window;

/// The share of a window that the next one also covers.
pub const OVERLAP: f64 = 0.25;

/// Runs the network at the config's spacing, and gives a label for each of the scan's own voxels.
pub fn segment<B: ConvkitBackend>(
    net: &UNet<B>,
    config: &UNetConfig,
    scan: Scan,
    overlap: f64,
    device: &B::Device,
) -> Result<Labels> {
    let own_size = scan.size();
    let scan = scan.resampled(config.spacing)?;
    let [x, y, z] = scan.size();
    let input = scan.into_tensor::<B>(device);
    let [_, _, padded @ ..] = input.dims();
    let window = config.window.unwrap_or(Window::OF_OLDER_MODELS).within(padded);
    let tiling = Tiling::new(window).with_overlap([overlap; 3]).with_blend(Blend::Gaussian);

    let bar = progress_bar(tiling.window_count(input.dims())?, "windows");
    bar.tick();
    let logits_of = |window| {
        let logits = net.forward(window, Default::default());
        bar.inc(1);
        logits
    };
    // The logits of a whole scan would take four bytes a voxel for every class.
    let mut classes = Vec::with_capacity(padded.iter().product());
    tiling.run_in_slabs(input, logits_of, |Slab { values, .. }| {
        classes.extend(values.argmax(1).into_data().iter::<u8>());
    });

    let mut labels = Labels::zeros([x, y, z].f());
    labels.assign(&Labels::from_shape_vec(padded, classes)?.slice(s![..x, ..y, ..z]));
    Ok(resample::labels(labels, own_size))
}
