//! The gradient of a bias.

use std::fmt;

use crate::operator::{Input, NoGradient, Operator, Output, Spec};

/// The sum of all the values of each channel.
#[derive(Clone, Debug)]
pub struct ChannelSum {
    /// What it sums. The layout says where the channels are.
    pub input: Spec,
}

impl Operator for ChannelSum {
    type Inputs<T, I> = Input<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> Input<Spec> {
        Input { input: self.input.clone() }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: Spec::per_channel(self.input.channels()) }
    }

    fn gives_zeros(&self) -> bool {
        self.input.is_empty()
    }
}

impl NoGradient for ChannelSum {}

impl fmt::Display for ChannelSum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ChannelSum of {:?}", self.input.shape)
    }
}
