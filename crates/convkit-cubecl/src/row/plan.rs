//! The plans of a row convolution and of its gradients.

#![allow(unsafe_code)]

use convkit_geometry::Activation;
use convkit_geometry::operator::Output;
use convkit_geometry::row::{Row, RowGeometry, RowGrad, RowGradInputs, RowGrads, RowInputs};
use cubecl::prelude::Runtime;

use super::ending::Ending;
use super::filter::{Filtering, slide};
use super::gather;
use super::lengths::Lengths;
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::kernel::Kernel;
use crate::slide::{self, Filter, Layer, ParameterSplits, WeightGrad};

/// The layer for the sliding kernels, unless the others are forced.
fn sliding_layer(geometry: &RowGeometry, context: &Context) -> Option<Layer> {
    (context.forced != Some(gather::NAME)).then(|| Layer::of_rows(geometry))
}

#[derive(Clone, Debug)]
pub(crate) struct RowPlan {
    geometry: RowGeometry,
    /// Nothing where it gathers.
    filter: Option<Filter>,
}

impl Kernel for RowPlan {
    type Operator = Row;

    fn plan(Row { geometry, .. }: &Row, context: &Context) -> Self {
        let layer = sliding_layer(geometry, context);
        let filter = layer.and_then(|layer| Filter::new(&layer, false, context));
        Self { geometry: geometry.clone(), filter }
    }

    fn name(&self) -> &'static str {
        if self.filter.is_some() { slide::NAME } else { gather::NAME }
    }

    fn allocations(&self, _: &Device) -> Vec<Allocation> {
        vec![Lengths::allocation(&self.geometry)]
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        RowInputs { input, weight, bias }: RowInputs<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let geometry = &self.geometry;
        let buffers = Filtering {
            source: &input,
            weight: &weight,
            lengths: &Lengths::upload(gpu, geometry),
            ending: Ending { bias: bias.as_ref(), activation: geometry.activation(), grad: None },
            result: &output,
        };
        match &self.filter {
            // SAFETY: the filter and the lengths have the same geometry.
            Some(filter) => unsafe { slide(gpu, filter, buffers) },
            None => gather::filter(gpu, geometry, false, buffers),
        }
    }
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a call makes one, and never moves it far")]
enum Method {
    Slide { forward: Filter, input: Filter, parameters: WeightGrad },
    Gather(ParameterSplits),
}

impl Method {
    fn sliding(geometry: &RowGeometry, context: &Context) -> Option<Self> {
        let layer = sliding_layer(geometry, context)?;
        Some(Self::Slide {
            forward: Filter::new(&layer, false, context)?,
            input: Filter::new(&layer, true, context)?,
            parameters: WeightGrad::new(&layer, true, context)?,
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct RowGradPlan {
    geometry: RowGeometry,
    wants_parameters: bool,
    method: Method,
}

impl Kernel for RowGradPlan {
    type Operator = RowGrad;

    fn plan(RowGrad { geometry, wanted, .. }: &RowGrad, context: &Context) -> Self {
        let method = Method::sliding(geometry, context)
            .unwrap_or_else(|| Method::Gather(gather::split(geometry, &context.tuning)));
        Self { geometry: geometry.clone(), wants_parameters: wanted.parameters, method }
    }

    fn name(&self) -> &'static str {
        match self.method {
            Method::Slide { .. } => slide::NAME,
            Method::Gather(_) => gather::NAME,
        }
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let mut allocations = vec![Lengths::allocation(&self.geometry)];
        if self.wants_parameters {
            allocations.push(match &self.method {
                Method::Slide { parameters, .. } => parameters.allocation(device),
                Method::Gather(splits) => splits.allocation(device),
            });
        }
        if self.geometry.activation() != Activation::Identity {
            let len = self.geometry.output_shape().iter().product();
            allocations.push(Allocation::scratch(len, device.accumulator()));
        }
        allocations
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        RowGradInputs { mut grad, weight, input, bias }: RowGradInputs<Buffer>,
        grads: RowGrads<Buffer>,
    ) {
        let geometry = &self.geometry;
        let lengths = &Lengths::upload(gpu, geometry);
        let input = || input.as_ref().expect("this gradient reads the input");
        let filter = |transposed, source: &Buffer, ending: Ending, result: &Buffer| {
            let buffers = Filtering { source, weight: &weight, lengths, ending, result };
            match &self.method {
                // SAFETY: the filters and the lengths have the same geometry.
                Method::Slide { forward, input, .. } => unsafe {
                    slide(gpu, if transposed { input } else { forward }, buffers)
                },
                Method::Gather(_) => gather::filter(gpu, geometry, transposed, buffers),
            }
        };

        let activation = geometry.activation();
        if activation != Activation::Identity {
            let argument_grad = gpu.empty(grad.len(), gpu.accumulator);
            let ending = Ending { bias: bias.as_ref(), activation, grad: Some(&grad) };
            filter(false, input(), ending, &argument_grad);
            grad = argument_grad;
        }
        if let Some(input_grad) = &grads.input {
            filter(true, &grad, Ending::PLAIN, input_grad);
        }
        if let Some((weight_grad, bias_grad)) = grads.weight.as_ref().zip(grads.bias.as_ref()) {
            let factors = [input(), &grad];
            match &self.method {
                // SAFETY: the lengths are those of the geometry that it was planned for.
                Method::Slide { parameters, .. } => unsafe {
                    parameters.launch(gpu, factors, lengths.buffer(), weight_grad, Some(bias_grad))
                },
                Method::Gather(splits) => {
                    let grads = [weight_grad, bias_grad];
                    gather::parameter_grads(gpu, geometry, *splits, factors, lengths, grads);
                }
            }
        }
    }
}
