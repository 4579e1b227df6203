//! The three passes of a depthwise convolution.

#![allow(unsafe_code)]

use convkit_geometry::conv::{ConvGeometry, Pass};
use cubecl::prelude::*;

use super::NAME;
use super::filter::{Filter, FilterVariant, Work, filter_box};
use super::layer::Layer;
use super::weight_grad::WeightGrad;
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::epilogue::{Channel, Destination, Epilogue, Results, finish_in};
use crate::gpu::{Buffer, Gpu};

/// The layer, unless it is not depthwise or another kernel is forced.
fn layer(geometry: &ConvGeometry, context: &Context) -> Option<Layer> {
    Layer::of_conv(geometry).filter(|_| context.forced.is_none_or(|forced| forced == NAME))
}

/// The forward pass or the input's gradient. It needs no scratch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Depthwise(Filter);

impl Depthwise {
    /// Nothing where a dense kernel has to do it.
    pub(crate) fn new(geometry: &ConvGeometry, pass: Pass, context: &Context) -> Option<Self> {
        Filter::new(&layer(geometry, context)?, pass == Pass::InputGrad, context).map(Self)
    }

    pub(crate) fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        source: &Buffer,
        weight: &Buffer,
        destination: Destination,
    ) {
        let Self(filter) = self;
        let Destination { output, bias, residual, argument, .. } = destination;
        filter.check([source, weight], bias, [output].into_iter().chain(residual).chain(argument));
        // SAFETY: the kernel checks each position against the tensors, whose lengths were just checked.
        unsafe {
            slide_depthwise::launch_unchecked(
                &gpu.client,
                filter.cubes(),
                filter.units(),
                source.arg(),
                weight.arg(),
                None.into(),
                destination.epilogue_arg(),
                destination.results_arg(),
                filter.work.arg(),
                filter.variant,
                [gpu.element, gpu.accumulator],
            );
        }
    }
}

#[cube(launch_unchecked)]
fn slide_depthwise<E: Float, A: Float>(
    source: &Array<E>,
    weight: &Array<E>,
    no_lengths: &ComptimeOption<Array<u32>>,
    epilogue: &Epilogue<A, E>,
    results: &mut Results<E>,
    work: &Work,
    #[comptime] variant: FilterVariant,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let boxes = &work.boxes;
    let sums = filter_box::<E, E, A>(source, weight, no_lengths, work, variant);
    for number in range_stepped(UNIT_POS, boxes.result.slots, CUBE_DIM) {
        let (sum, entry) = sums.sum(boxes, number, variant);
        if entry.has_row && entry.x < boxes.result.x.end {
            let channel = Channel::<A>::new::<E>(epilogue, entry.channel);
            finish_in::<A, E>(epilogue, results, entry.at as usize, sum, &channel);
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct DepthwiseWeightGrad(WeightGrad);

impl DepthwiseWeightGrad {
    /// Nothing where a dense kernel has to do it.
    pub(crate) fn new(geometry: &ConvGeometry, context: &Context) -> Option<Self> {
        WeightGrad::new(&layer(geometry, context)?, false, context).map(Self)
    }

    pub(crate) fn allocation(&self, device: &Device) -> Allocation {
        self.0.allocation(device)
    }

    pub(crate) fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        input: &Buffer,
        grad: &Buffer,
        output: &Buffer,
    ) {
        // SAFETY: there are no lengths.
        unsafe { self.0.launch(gpu, [input, grad], None, output, None) }
    }
}

#[test]
fn sizes_pick_no_shader() {
    use convkit_reference::shapes::Shape;
    use cubecl::ir::FloatKind;

    let element = crate::types::float(FloatKind::F32);
    let context = Context::new(Device {
        element,
        has_element: true,
        buffer_bytes: u64::MAX,
        matrix_units: None,
    });
    for kernel in [[1, 3, 3], [3, 3, 3], [1, 9, 1], [1, 31, 31]] {
        let variants = |batch, size| {
            let geometry =
                Shape { groups: 8, ..Shape::new(batch, [8; 2], size, kernel) }.geometry();
            let filter = |pass| Depthwise::new(&geometry, pass, &context).unwrap().0.variant;
            let weight_grad = DepthwiseWeightGrad::new(&geometry, &context).unwrap().0.variant;
            (filter(Pass::Forward), filter(Pass::InputGrad), weight_grad)
        };
        assert_eq!(variants(1, [1; 3]), variants(2, [3, 7, 50]));
        assert_eq!(variants(1, [1; 3]), variants(64, [8, 400, 301]));
    }
}
