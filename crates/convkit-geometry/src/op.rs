//! Every computation that a backend may have a kernel for.

use std::fmt;

use crate::Activation;
use crate::columns::ColumnsGeometry;
use crate::conv::{ConvGeometry, Pass};
use crate::norm::NormGeometry;
use crate::row::RowGeometry;
use crate::sparse::{Map, Pool};

/// One computation on dense row-major operands, which each variant lists in order.
#[derive(Clone, Debug)]
pub enum Op {
    /// The operands that [`Pass`] names, then perhaps a bias for each channel of the result.
    Conv(ConvGeometry, Pass),
    /// The operands that [`Pass`] names, with a weight `[taps, in, out]` between these channels.
    /// The forward pass may take a bias.
    SparseConv(Map, [usize; 2], Pass),
    /// The operands that [`Pool`] names, as rows of this many channels.
    SparsePool(Map, usize, Pool),
    /// Values `[outer, channels, positions]`, to the sum of each channel.
    ChannelSum([usize; 3]),
    /// Input, weight and perhaps a bias.
    Row(RowGeometry),
    /// The output's gradient, the weight, and then if [`Wanted::reads_input`] the input and perhaps
    /// the bias. The parameters are the weight and the bias.
    RowGrad(RowGeometry, Wanted),
    /// An image, to its columns.
    Unfold(ColumnsGeometry),
    /// Columns, to their image.
    Fold(ColumnsGeometry),
    /// An input, to the means of its sets and then their variances. These moments are never in a
    /// type narrower than f32.
    Moments(NormGeometry),
    /// Input, gamma, beta and moments.
    Norm(NormGeometry),
    /// The operands of `Norm`, then the output's gradient. The parameters are gamma and beta. The
    /// input's gradient includes its effect on moments that are not fixed.
    NormGrad(NormGeometry, Wanted),
}

/// The results of a fused backward pass, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wanted {
    /// The input's gradient.
    pub input: bool,
    /// The gradients of both parameters, flat and one after the other.
    pub parameters: bool,
}

impl Wanted {
    /// Whether a row convolution's backward pass reads the input.
    pub fn reads_input(self, geometry: &RowGeometry) -> bool {
        self.parameters || geometry.activation() != Activation::Identity
    }

    /// The inverse of [`Self::pick`].
    pub fn split<T>(self, results: impl IntoIterator<Item = T>) -> [Option<T>; 2] {
        let mut results = results.into_iter();
        [self.input, self.parameters].map(|wanted| if wanted { results.next() } else { None })
    }

    /// Those of the two that are wanted.
    pub fn pick<T>(self, input: T, parameters: T) -> Vec<T> {
        self.input
            .then_some(input)
            .into_iter()
            .chain(self.parameters.then_some(parameters))
            .collect()
    }
}

impl Op {
    /// The shape of each result.
    pub fn result_shapes(&self) -> Vec<Vec<usize>> {
        vec![match self {
            Self::Conv(geometry, pass) => geometry.result_shape(*pass),
            Self::SparseConv(map, channels, pass) => map.result_shape(*channels, *pass),
            Self::SparsePool(map, channels, pool) => vec![pool.rows(map).1, *channels],
            Self::ChannelSum([_, channels, _]) => vec![*channels],
            Self::Row(geometry) => geometry.output_shape(),
            Self::Unfold(geometry) => geometry.columns_shape(),
            Self::Fold(geometry) => geometry.image_shape(),
            Self::Moments(geometry) => vec![2 * geometry.set_count()],
            Self::Norm(geometry) => geometry.shape().to_vec(),
            Self::RowGrad(geometry, wanted) => {
                let parameters = geometry.weight_len() + geometry.channels();
                return wanted.pick(geometry.input_shape(), vec![parameters]);
            }
            Self::NormGrad(geometry, wanted) => {
                return wanted.pick(geometry.shape().to_vec(), vec![2 * geometry.shape()[1]]);
            }
        }]
    }

    /// The elements in each result.
    pub fn result_lens(&self) -> Vec<usize> {
        self.result_shapes().iter().map(|shape| len(shape)).collect()
    }

    /// The elements in each operand that must be given, and in the bias that may follow.
    pub fn operand_lens(&self) -> (Vec<usize>, Option<usize>) {
        match self {
            Self::Conv(geometry, pass) => (
                geometry.operand_lens(*pass).into(),
                (*pass != Pass::WeightGrad).then(|| geometry.result_layout(*pass)[1]),
            ),
            Self::SparseConv(map, channels, pass) => (
                map.operand_lens(*channels, *pass).into(),
                (*pass == Pass::Forward).then_some(channels[1]),
            ),
            Self::SparsePool(map, channels, pool) => {
                (pool.rows(map).0.iter().map(|&rows| len(&[rows, *channels])).collect(), None)
            }
            Self::ChannelSum(layout) => (vec![len(layout)], None),
            Self::Row(geometry) => (
                vec![len(&geometry.input_shape()), geometry.weight_len()],
                Some(geometry.channels()),
            ),
            Self::RowGrad(geometry, wanted) => {
                let mut lens = vec![len(&geometry.output_shape()), geometry.weight_len()];
                let reads_input = wanted.reads_input(geometry);
                lens.extend(reads_input.then(|| len(&geometry.input_shape())));
                (lens, reads_input.then_some(geometry.channels()))
            }
            Self::Unfold(geometry) => (vec![len(&geometry.image_shape())], None),
            Self::Fold(geometry) => (vec![len(&geometry.columns_shape())], None),
            Self::Moments(geometry) => (vec![len(geometry.shape())], None),
            Self::Norm(geometry) | Self::NormGrad(geometry, _) => {
                let input = len(geometry.shape());
                let channels = geometry.shape()[1];
                let mut lens = vec![input, channels, channels, 2 * geometry.set_count()];
                lens.extend(matches!(self, Self::NormGrad(..)).then_some(input));
                (lens, None)
            }
        }
    }

    /// The elements in each of `count` operands, if that is a number of operands that this takes.
    pub fn lens_of(&self, count: usize) -> Option<Vec<usize>> {
        let (mut lens, bias) = self.operand_lens();
        lens.extend(bias.filter(|_| count > lens.len()));
        (lens.len() == count).then_some(lens)
    }

    /// Whether operand `index` holds moments.
    pub fn operand_is_wide(&self, index: usize) -> bool {
        matches!((self, index), (Self::Norm(_) | Self::NormGrad(..), 3))
    }

    /// Whether the result holds moments.
    pub fn result_is_wide(&self) -> bool {
        matches!(self, Self::Moments(_))
    }
}

/// How a kernel's line in the trace log begins.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conv(geometry, pass) => write!(f, "{pass:?} of {geometry}"),
            Self::SparseConv(map, _, pass) => write!(f, "{pass:?} of {map:?}"),
            Self::SparsePool(map, _, pool) => write!(f, "{pool:?} of {map:?}"),
            Self::ChannelSum(layout) => write!(f, "ChannelSum of {layout:?}"),
            Self::Row(geometry) => write!(f, "Forward of {geometry}"),
            Self::RowGrad(geometry, _) => write!(f, "Backward of {geometry}"),
            Self::Unfold(geometry) => write!(f, "Unfold of {geometry}"),
            Self::Fold(geometry) => write!(f, "Fold of {geometry}"),
            Self::Moments(geometry) => write!(f, "Moments of {geometry}"),
            Self::Norm(geometry) => write!(f, "Forward of {geometry}"),
            Self::NormGrad(geometry, _) => write!(f, "Backward of {geometry}"),
        }
    }
}

fn len(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}
