//! The plan of a forward pass, or of an input's gradient.

#![allow(unsafe_code)]

use convkit_geometry::conv::Conv;
use cubecl::prelude::Runtime;

use super::boxes::Boxes;
use super::kernel::{Layout, WeightPitches, halo};
use super::layer::Layer;
use super::variant::{Variant, has_channels_last};
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::grid::cubes;
use crate::split_k::add_up_any;
use crate::transpose::transposed;
use crate::windows::Axes;

#[derive(Clone, Debug)]
pub(crate) struct HaloPlan {
    layer: Layer,
    variant: Variant,
    layout: Layout,
    /// The last two lengths of the weight, if they are swapped before the kernel reads it.
    packing: Option<[usize; 2]>,
    cubes: usize,
    /// Zero if the sums are not split, and nothing if they could never be.
    partial_len: Option<usize>,
}

impl HaloPlan {
    /// Nothing if the sums are so long that they must be split, and so many that they cannot be.
    pub(crate) fn new(conv: &Conv, context: &Context) -> Option<Self> {
        let layer = Layer::new(&conv.geometry, conv.transposed, context);
        let variant = Variant::new(layer);
        let boxes = Boxes::new(layer, variant);
        let row_tiles = layer.rows.div_ceil(variant.staging.blocking.rows.len());
        let tiles =
            row_tiles * layer.phases().iter().product::<usize>() * boxes.count() * layer.groups;
        let windows = layer.phase_taps() / variant.window.taps();
        let stages = windows * layer.channels.div_ceil(variant.channels());

        let result_len = conv.geometry.result_len(conv.pass());
        let can_split = has_spare_binding(conv);
        let most_splits = if can_split { (context.partial_sums() / result_len).max(1) } else { 1 };
        let split_stages = variant.staging.split_stages(stages, tiles, &context.tuning);
        let split_stages = split_stages.max(stages.div_ceil(most_splits));
        if split_stages > variant.staging.most_stages() {
            return None;
        }
        let splits = stages.div_ceil(split_stages);

        let layout = Layout {
            axes: Axes::new(layer.axes),
            boxes,
            weight: weight_pitches(layer, variant.staging.left.load_width),
            batch: layer.batch as u32,
            groups: layer.groups as u32,
            rows: layer.rows as u32,
            channels: layer.channels as u32,
            splits: splits as u32,
            split_stages: split_stages as u32,
        };
        let partial_len = can_split.then_some(if splits > 1 { splits * result_len } else { 0 });
        Some(Self {
            layer,
            variant,
            layout,
            packing: packing(layer),
            cubes: tiles * splits,
            partial_len,
        })
    }

    pub(crate) fn name(&self) -> &'static str {
        self.layer.kernel_name()
    }

    pub(crate) fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let Layer { groups, rows, channels, .. } = self.layer;
        let packed_len = self.packing.map_or(0, |_| groups * rows * channels * self.layer.taps());
        vec![
            Allocation::scratch(self.partial_len.unwrap_or(0), device.accumulator()),
            Allocation::packed_weight(packed_len, device.element),
        ]
    }

    /// # Safety
    ///
    /// The buffers must have the lengths that the planned convolution gives them.
    pub(crate) unsafe fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        weight: &Buffer,
        image: &Buffer,
        destination: Destination,
    ) {
        let staging = self.variant.staging;
        let packed = self.packing.map(|lens| transposed(gpu, weight, lens));
        let partial_sums = self.partial_len.map(|len| gpu.empty(len, gpu.accumulator));
        // SAFETY: the kernel checks every coordinate against the layer's lengths, which the caller
        // vouches for, and the partial sums hold a whole output for each split.
        unsafe {
            halo::launch_unchecked(
                &gpu.client,
                cubes(self.cubes),
                staging.blocking.cube_dim(),
                staging.left.load_width,
                staging.left.panel.width(),
                image.arg(),
                packed.as_ref().unwrap_or(weight).arg(),
                destination.epilogue_arg(),
                destination.results_arg(),
                partial_sums.as_ref().map(Buffer::arg).into(),
                self.layout.arg(),
                self.variant,
                [gpu.element, gpu.accumulator, staging.blocking.factor(gpu.accumulator)],
            );
        }
        if let Some(partial_sums) = &partial_sums {
            add_up_any(gpu, partial_sums, destination);
        }
    }
}

/// With every part of an epilogue, the kernel already binds all the buffers that WebGPU allows.
fn has_spare_binding(Conv { epilogue, .. }: &Conv) -> bool {
    !(epilogue.bias && epilogue.norm.is_some() && epilogue.residual && epilogue.keeps_argument)
}

/// A group's weight is `[outputs, inputs, taps]`. Packing moves the summed channels last.
fn packing(layer: Layer) -> Option<[usize; 2]> {
    let others = if layer.transposed { layer.rows * layer.taps() } else { layer.taps() };
    (has_channels_last(layer) && others > 1).then_some([layer.channels, others])
}

fn weight_pitches(layer: Layer, load_width: usize) -> WeightPitches {
    let Layer { rows, channels, .. } = layer;
    let taps = layer.taps();
    let loads = channels / load_width;
    let [row, channel, tap] = match (has_channels_last(layer), layer.transposed) {
        (true, _) => [taps * loads, 1, loads],
        (false, true) => [taps, rows * taps, 1],
        (false, false) => [channels * taps, taps, 1],
    }
    .map(|pitch| pitch as u32);
    WeightPitches { group: (rows * taps * loads) as u32, row, channel, tap }
}
