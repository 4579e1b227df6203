//! The shape of a normalisation.

use std::fmt;

use crate::error::{Problem, require};
use crate::limits::{require_channels, require_tensor};
use crate::operator::{Layout, Spec};
use crate::{Activation, ShapeError};

/// Which values share a mean and a variance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sets {
    /// Each of this many groups of channels, in each batch item.
    Groups(usize),
    /// Each channel, over the whole batch.
    Channels,
    /// Each channel, with moments that do not depend on the input.
    Fixed,
    /// Each position of each batch item, over all the channels.
    Positions,
}

/// A normalisation's options, not yet validated.
#[derive(Clone, Copy, Debug)]
pub struct NormRequest {
    /// The name that errors carry.
    pub operator: &'static str,
    /// Which values share a mean and a variance.
    pub sets: Sets,
    /// Added to the variance.
    pub epsilon: f64,
    /// Applied to the result.
    pub activation: Activation,
}

/// A valid normalisation: `activation((x - mean) / sqrt(variance + epsilon) * gamma + beta)`.
#[derive(Clone, Debug)]
pub struct NormGeometry {
    values: Spec,
    request: NormRequest,
}

impl NormRequest {
    /// Checks everything that is known before there is an input.
    pub fn check_channels(&self, channels: usize) -> Result<(), ShapeError> {
        self.require_channels(channels).map_err(|problem| problem.of(self.operator))
    }

    /// Checks the input's shape against the options and the named lengths of per-channel tensors.
    pub fn geometry(
        self,
        input: &[usize],
        per_channel: &[(&str, usize)],
    ) -> Result<NormGeometry, ShapeError> {
        self.geometry_along(1, input, per_channel)
    }

    /// As [`Self::geometry`], with the channels on `axis`: 1, or 0 for an input without a batch.
    pub fn geometry_along(
        self,
        axis: usize,
        input: &[usize],
        per_channel: &[(&str, usize)],
    ) -> Result<NormGeometry, ShapeError> {
        let check = || {
            require!(
                axis < input.len(),
                Rank,
                "the input has shape {input:?}; it must be [batch, channels, ..]"
            );
            for &(name, len) in per_channel {
                require!(
                    len == input[axis],
                    Mismatch,
                    "the input {input:?} has {} channels, but {name} has {len}",
                    input[axis]
                );
            }
            self.require_channels(input[axis])?;
            require_tensor("input", input)?;
            let values = Spec::channels_first(input, input.len() - 1 - axis);
            Ok(NormGeometry { values, request: self })
        };
        check().map_err(|problem: Problem| problem.of(self.operator))
    }

    fn require_channels(&self, channels: usize) -> Result<(), Problem> {
        require_channels(channels)?;
        if let Sets::Groups(groups) = self.sets {
            require!(
                channels.is_multiple_of(groups),
                InvalidOption,
                "{channels} channels cannot be split into {groups} group(s); the groups must divide them"
            );
        }
        let epsilon = self.epsilon;
        require!(
            (0.0..f64::INFINITY).contains(&epsilon),
            InvalidOption,
            "epsilon is {epsilon}; it must be finite and at least 0"
        );
        Ok(())
    }
}

impl NormGeometry {
    /// Of `values` that are known to be valid, by fixed moments and with no activation.
    pub fn fixed(values: Spec, epsilon: f64) -> Self {
        let activation = Activation::Identity;
        let request =
            NormRequest { operator: "batch_norm", sets: Sets::Fixed, epsilon, activation };
        Self { values, request }
    }

    /// The same without its activation.
    pub(super) fn linear(&self) -> Self {
        let request = NormRequest { activation: Activation::Identity, ..self.request };
        Self { values: self.values.clone(), request }
    }

    /// Of the input and of the result.
    pub(super) fn values(&self) -> Spec {
        self.values.clone()
    }

    /// Of the input and of the result.
    pub fn shape(&self) -> &[usize] {
        &self.values.shape
    }

    /// The input as `[batch, channels, positions]`.
    pub fn layout(&self) -> [usize; 3] {
        self.values.by_channel()
    }

    /// Whether no axis follows the channels, so that there is one position whatever the sizes.
    pub fn is_rows(&self) -> bool {
        matches!(
            self.values.layout,
            Layout::ChannelsFirst { spatial_axes: 0 } | Layout::ChannelsLast
        )
    }

    /// Which values share a mean and a variance.
    pub fn sets(&self) -> Sets {
        self.request.sets
    }

    /// Added to the variance.
    pub fn epsilon(&self) -> f64 {
        self.request.epsilon
    }

    /// Applied to the result.
    pub fn activation(&self) -> Activation {
        self.request.activation
    }

    /// The number of means.
    pub fn set_count(&self) -> usize {
        let [batch, channels, positions] = self.layout();
        match self.sets() {
            Sets::Groups(groups) => batch * groups,
            Sets::Channels | Sets::Fixed => channels,
            Sets::Positions => batch * positions,
        }
    }

    /// Values in each set.
    pub fn set_len(&self) -> usize {
        self.values.len() / self.set_count().max(1)
    }
}

impl fmt::Display for NormGeometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} by {:?}", self.shape(), self.sets())
    }
}
