//! Calls a backend's one method with the operands of any operator.

use burn::prelude::*;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Slice, TensorMetadata, try_read_sync};
use burn_convkit::ConvkitBackend;
use convkit_geometry::Op;
use convkit_geometry::operator::{Kind, Named, Operand, Operands, Spec};
use convkit_reference::Sample;

pub type Tensors<B> = Operands<FloatTensor<B>, IntTensor<B>>;

/// How a tensor's values lie in memory.
#[derive(Clone, Copy)]
pub enum View {
    Dense,
    /// Backwards along every axis.
    Reversed,
    /// Every other entry, with NaN between them.
    Stepped,
    /// With NaN before and after each row.
    Cropped,
    /// With the last axis outermost.
    Transposed,
}

impl View {
    pub const ALL: [Self; 5] =
        [Self::Dense, Self::Reversed, Self::Stepped, Self::Cropped, Self::Transposed];

    pub fn of<B: Backend>(self, values: &[f64], shape: &[usize], dtype: DType) -> FloatTensor<B> {
        let stored = |values: Vec<f64>, shape: Vec<usize>| {
            let data = TensorData::new(values, shape).convert_dtype(dtype);
            B::float_from_data(data, &Default::default())
        };
        if values.is_empty() {
            return B::float_empty(shape.to_vec().into(), &Default::default(), dtype.into());
        }
        let (&width, outer) = shape.split_last().unwrap();
        let along_rows = |slice: Slice| [vec![Slice::full(); outer.len()], vec![slice]].concat();
        match self {
            Self::Dense => stored(values.into(), shape.into()),
            Self::Reversed => {
                let reversed = stored(values.iter().rev().copied().collect(), shape.into());
                B::float_flip(reversed, &Vec::from_iter(0..shape.len()))
            }
            Self::Stepped => {
                let spaced = values.iter().flat_map(|&value| [f64::NAN, value]).collect();
                let spaced = stored(spaced, [outer, &[2 * width]].concat());
                B::float_slice(spaced, &along_rows(Slice::new(1, None, 2)))
            }
            Self::Cropped => {
                let framed = |row: &[f64]| [&[f64::NAN], row, &[f64::NAN]].concat();
                let framed = values.chunks(width).flat_map(framed).collect();
                let framed = stored(framed, [outer, &[width + 2]].concat());
                B::float_slice(framed, &along_rows((1..=width).into()))
            }
            Self::Transposed => {
                let column = |first| values.iter().skip(first).step_by(width).copied();
                let columns = (0..width).flat_map(column).collect();
                let columns = stored(columns, [&[width], outer].concat());
                B::float_permute(columns, &Vec::from_iter((1..shape.len()).chain([0])))
            }
        }
    }
}

/// The type of an operand in a call whose floats are f32 or narrower.
fn dtype_of(spec: &Spec, element: DType) -> DType {
    match spec.kind {
        Kind::Element => element,
        Kind::Wide => DType::F32,
        Kind::Index => DType::I32,
    }
}

/// The sample's inputs. `floats` makes a tensor of floats from its values, shape and type.
pub fn inputs<B: Backend>(
    sample: &Sample,
    element: DType,
    mut floats: impl FnMut(&[f64], &[usize], DType) -> FloatTensor<B>,
) -> Tensors<B> {
    sample.op.inputs().map(|name, spec| {
        let values = &sample.inputs[name];
        match spec.kind {
            Kind::Element | Kind::Wide => {
                Operand::Float(floats(values, &spec.shape, dtype_of(&spec, element)))
            }
            Kind::Index => {
                let indices: Vec<i32> = values.iter().map(|&index| index as i32).collect();
                let data = TensorData::new(indices, spec.shape);
                Operand::Index(B::int_from_data(data, &Default::default()))
            }
        }
    })
}

/// Inputs that are all 1, or all 0 if they are indices.
pub fn constant_inputs<B: Backend>(op: &Op, element: DType) -> Tensors<B> {
    let device = Default::default();
    op.inputs().map(|_, spec| {
        let dtype = dtype_of(&spec, element);
        match spec.kind {
            Kind::Element | Kind::Wide => {
                Operand::Float(B::float_ones(spec.shape.into(), &device, dtype.into()))
            }
            Kind::Index => Operand::Index(B::int_zeros(spec.shape.into(), &device, dtype.into())),
        }
    })
}

/// The values of each output, which must have the shape and the type that `op` declares.
pub fn outputs<B: ConvkitBackend>(op: &Op, element: DType, inputs: Tensors<B>) -> Named<Vec<f64>> {
    let outputs = B::convkit_run(op, inputs);
    // Only this reports a launch that failed.
    B::sync(&Default::default()).unwrap();
    let specs = op.outputs();
    outputs.map(|name, output| {
        let spec = &specs[name];
        let got = output.as_ref().map(shape_and_type, shape_and_type).into_inner();
        assert_eq!(got, (spec.shape.clone(), dtype_of(spec, element)), "the {name} of {op}");
        if spec.is_empty() {
            return Vec::new();
        }
        let data = output.map(
            |floats| try_read_sync(B::float_into_data(floats)),
            |indices| try_read_sync(B::int_into_data(indices)),
        );
        data.into_inner().unwrap().unwrap().iter().collect()
    })
}

fn shape_and_type(tensor: &impl TensorMetadata) -> (Vec<usize>, DType) {
    (tensor.shape().to_vec(), tensor.dtype())
}
