//! The shape of a dense convolution.

use std::fmt;

use super::pass::Pass;
use crate::error::{Problem, require};
use crate::limits::{require_taps, require_tensor, require_weight};
use crate::operator::Spec;
use crate::window::{AXIS_NAMES, axis_names};
use crate::winograd::Tile;
use crate::{Axis, ShapeError, Window};

/// A convolution's options, not yet validated.
#[derive(Clone, Debug)]
pub struct ConvRequest {
    /// The name that errors carry.
    pub operator: &'static str,
    /// One window for each of one to three spatial axes.
    pub windows: Vec<Window>,
    /// Number of independent channel groups.
    pub groups: usize,
    /// Present for a transposed convolution: outputs appended to each axis.
    pub output_padding: Option<Vec<usize>>,
}

/// A valid convolution and its algorithm, always seen with three spatial axes; missing leading
/// ones have length 1.
///
/// A transposed convolution is described by the convolution that it is the adjoint of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConvGeometry {
    pub(super) batch: Option<usize>,
    pub(super) groups: usize,
    pub(super) group_inputs: usize,
    pub(super) group_outputs: usize,
    pub(super) spatial_rank: usize,
    pub(super) axes: [Axis; 3],
    pub(super) winograd: Option<[Tile; 3]>,
}

impl ConvRequest {
    /// Checks everything that is known before there is an input, and returns the weight's shape.
    pub fn weight_shape(
        &self,
        channels: [usize; 2],
        kernel: &[usize],
    ) -> Result<Vec<usize>, ShapeError> {
        let check = || {
            self.require_groups("input", channels[0])?;
            self.require_groups("output", channels[1])?;
            for ((window, name), &size) in self.named_windows().zip(kernel) {
                window.reach(name, size)?;
            }
            let leading = match self.output_padding {
                None => [channels[1], channels[0] / self.groups],
                Some(_) => [channels[0], channels[1] / self.groups],
            };
            let shape = [&leading, kernel].concat();
            require_taps(kernel)?;
            require_weight(&shape, channels).map(|()| shape)
        };
        check().map_err(|problem| problem.of(self.operator))
    }

    /// Checks the operands' shapes against the options and each other.
    pub fn geometry(
        &self,
        input: &[usize],
        weight: &[usize],
        bias: Option<usize>,
    ) -> Result<ConvGeometry, ShapeError> {
        self.check(input, weight, bias).map_err(|problem| problem.of(self.operator))
    }

    fn check(
        &self,
        input: &[usize],
        weight: &[usize],
        bias: Option<usize>,
    ) -> Result<ConvGeometry, Problem> {
        let rank = self.windows.len();
        let groups = self.groups;
        let names = axis_names(rank)?.join(", ");
        require!(
            input.len() == rank + 1 || input.len() == rank + 2,
            Rank,
            "the input has shape {input:?}; it must be [batch, channels, {names}] or [channels, {names}]"
        );
        require!(
            weight.len() == rank + 2,
            Rank,
            "the weight has shape {weight:?}; it must have {} axes",
            rank + 2
        );
        require_taps(&weight[2..])?;
        require!(
            weight[1] > 0,
            EmptyAxis,
            "the weight has shape {weight:?}; it needs at least 1 channel per group"
        );

        let transposed = self.output_padding.is_some();
        self.require_groups(if transposed { "input" } else { "output" }, weight[0])?;
        let grouped = weight[1].saturating_mul(groups);
        let (takes, gives) = if transposed { (weight[0], grouped) } else { (grouped, weight[0]) };
        require_weight(weight, [takes, gives])?;
        let (leading, lengths) = input.split_at(input.len() - rank);
        let channels = leading[leading.len() - 1];
        require!(
            channels == takes,
            Mismatch,
            "the input {input:?} has {channels} channels, but the weight {weight:?} in {groups} group(s) takes {takes}"
        );
        let bias = bias.unwrap_or(gives);
        require!(
            bias == gives,
            Mismatch,
            "the bias has {bias} entries, but there are {gives} output channels"
        );

        let mut axes = [Axis::identity(1); 3];
        for (i, (window, name)) in self.named_windows().enumerate() {
            axes[3 - rank + i] = match &self.output_padding {
                None => window.slide(name, weight[2 + i], lengths[i])?,
                Some(extra) => window.spread(name, weight[2 + i], lengths[i], extra[i])?,
            };
        }
        let geometry = ConvGeometry {
            batch: (leading.len() == 2).then(|| leading[0]),
            groups,
            group_inputs: weight[1],
            group_outputs: weight[0] / groups,
            spatial_rank: rank,
            axes,
            winograd: None,
        };
        require_tensor("input", input)?;
        require_tensor("output", &geometry.result_shape(self.pass()))?;
        Ok(geometry)
    }

    /// The pass that computes this operator's output.
    pub fn pass(&self) -> Pass {
        Pass::of_output(self.output_padding.is_some())
    }

    fn named_windows(&self) -> impl Iterator<Item = (&Window, &'static str)> {
        let unused = AXIS_NAMES.len().saturating_sub(self.windows.len());
        self.windows.iter().zip(AXIS_NAMES.into_iter().skip(unused))
    }

    fn require_groups(&self, side: &str, channels: usize) -> Result<(), Problem> {
        let groups = self.groups;
        require!(groups > 0, InvalidOption, "groups is 0; it must be at least 1");
        require!(
            channels > 0 && channels.is_multiple_of(groups),
            InvalidOption,
            "{channels} {side} channels cannot be split into {groups} group(s); \
             the count must be a positive multiple of {groups}"
        );
        Ok(())
    }
}

impl ConvGeometry {
    /// Items in the batch; 1 for an unbatched input.
    pub fn batch(&self) -> usize {
        self.batch.unwrap_or(1)
    }

    /// Number of independent channel groups.
    pub fn groups(&self) -> usize {
        self.groups
    }

    /// Input channels of one group.
    pub fn group_inputs(&self) -> usize {
        self.group_inputs
    }

    /// Output channels of one group.
    pub fn group_outputs(&self) -> usize {
        self.group_outputs
    }

    /// Depth, height and width.
    pub fn axes(&self) -> [Axis; 3] {
        self.axes
    }

    /// Entries of one channel's kernel.
    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.kernel).product()
    }

    /// Entries of one input channel.
    pub fn input_volume(&self) -> usize {
        self.axes.iter().map(|axis| axis.input).product()
    }

    /// Entries of one output channel.
    pub fn output_volume(&self) -> usize {
        self.axes.iter().map(|axis| axis.output).product()
    }

    /// Multiply-adds of one pass done directly. A float, since it may pass any integer type.
    pub fn multiply_adds(&self) -> f64 {
        self.result_len(Pass::Forward) as f64 * (self.group_inputs * self.taps()) as f64
    }

    /// The shape of what `pass` computes, with the caller's rank.
    pub fn result_shape(&self, pass: Pass) -> Vec<usize> {
        let inputs = self.groups * self.group_inputs;
        let outputs = self.groups * self.group_outputs;
        let (outer, channels, lengths) = match pass {
            Pass::Forward => (self.batch, outputs, self.axes.map(|axis| axis.output)),
            Pass::InputGrad => (self.batch, inputs, self.axes.map(|axis| axis.input)),
            Pass::WeightGrad => {
                (Some(outputs), self.group_inputs, self.axes.map(|axis| axis.kernel))
            }
        };
        let lengths = lengths.into_iter().skip(3 - self.spatial_rank);
        outer.into_iter().chain([channels]).chain(lengths).collect()
    }

    /// The number of elements that `pass` computes.
    pub fn result_len(&self, pass: Pass) -> usize {
        self.result_shape(pass).iter().product()
    }

    /// What `pass` computes, as `[outer, channels, positions]`.
    pub fn result_layout(&self, pass: Pass) -> [usize; 3] {
        match pass {
            Pass::Forward => [self.batch(), self.groups * self.group_outputs, self.output_volume()],
            Pass::InputGrad => [self.batch(), self.groups * self.group_inputs, self.input_volume()],
            Pass::WeightGrad => [self.groups * self.group_outputs, self.group_inputs, self.taps()],
        }
    }

    /// What `pass` computes.
    pub fn result_spec(&self, pass: Pass) -> Spec {
        Spec::channels_first(self.result_shape(pass), self.spatial_rank)
    }

    /// Whether it filters each channel of a sequence by itself, as a row convolution does.
    pub fn is_depthwise_1d(&self) -> bool {
        (self.spatial_rank, self.group_inputs, self.group_outputs) == (1, 1, 1)
    }

    /// Whether the convolution is a matrix product over channels at each position.
    pub fn is_pointwise(&self) -> bool {
        self.axes.iter().all(Axis::is_identity)
    }
}

impl fmt::Display for ConvGeometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [output, input, weight] = Pass::ALL.map(|pass| self.result_shape(pass));
        write!(f, "{input:?} * {weight:?} -> {output:?}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Padding;

    fn request(padding: usize) -> ConvRequest {
        let window =
            Window { stride: 1, dilation: 1, padding: Padding::Explicit(padding, padding) };
        ConvRequest {
            operator: "conv3d",
            windows: vec![window; 3],
            groups: 1,
            output_padding: None,
        }
    }

    #[test]
    fn more_than_two_to_the_32_column_entries_are_sized_right() {
        let geometry =
            request(1).geometry(&[1, 256, 19, 146, 258], &[256, 256, 3, 3, 3], None).unwrap();
        assert_eq!(geometry.result_shape(Pass::Forward), [1, 256, 19, 146, 258]);
        assert_eq!(geometry.multiply_adds(), 256.0 * 4_946_863_104.0);
    }

    #[test]
    fn an_output_too_large_to_address_is_refused() {
        let error =
            request(1 << 29).geometry(&[1, 1, 1, 1, 1], &[1, 1, 1, 1, 1], None).unwrap_err();
        assert!(error.to_string().starts_with("conv3d: the output would have shape"), "{error}");
    }
}
