//! The shape of a normalisation.

use std::fmt;

use crate::error::{Problem, require};
use crate::limits::{require_channels, require_tensor};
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
}

/// A normalisation's options, not yet validated.
#[derive(Clone, Copy, Debug)]
pub struct NormRequest {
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
    shape: Vec<usize>,
    request: NormRequest,
}

impl NormRequest {
    /// The name that errors carry.
    pub fn operator(&self) -> &'static str {
        if matches!(self.sets, Sets::Groups(_)) { "group_norm" } else { "batch_norm" }
    }

    /// Checks everything that is known before there is an input.
    pub fn check_channels(&self, channels: usize) -> Result<(), ShapeError> {
        self.require_channels(channels).map_err(|problem| problem.of(self.operator()))
    }

    /// Checks the input's shape against the options and the named lengths of per-channel tensors.
    pub fn geometry(
        self,
        input: &[usize],
        per_channel: &[(&str, usize)],
    ) -> Result<NormGeometry, ShapeError> {
        let check = || {
            require!(
                input.len() >= 2,
                Rank,
                "the input has shape {input:?}; it must be [batch, channels, ..]"
            );
            for &(name, len) in per_channel {
                require!(
                    len == input[1],
                    Mismatch,
                    "the input {input:?} has {} channels, but {name} has {len}",
                    input[1]
                );
            }
            self.require_channels(input[1])?;
            require_tensor("input", input)?;
            Ok(NormGeometry { shape: input.to_vec(), request: self })
        };
        check().map_err(|problem: Problem| problem.of(self.operator()))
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
    /// Of the input and of the result.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The input as `[batch, channels, positions]`.
    pub fn layout(&self) -> [usize; 3] {
        [self.shape[0], self.shape[1], self.shape[2..].iter().product()]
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
        match self.sets() {
            Sets::Groups(groups) => self.shape[0] * groups,
            Sets::Channels | Sets::Fixed => self.shape[1],
        }
    }

    /// Values in each set.
    pub fn set_len(&self) -> usize {
        self.shape.iter().product::<usize>() / self.set_count().max(1)
    }

    /// The set that holds `channel` of `item`.
    pub fn set_of(&self, item: usize, channel: usize) -> usize {
        match self.sets() {
            Sets::Groups(groups) => item * groups + channel / (self.shape[1] / groups),
            Sets::Channels | Sets::Fixed => channel,
        }
    }
}

impl fmt::Display for NormGeometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} by {:?}", self.shape, self.sets())
    }
}
