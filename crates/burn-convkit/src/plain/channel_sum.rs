//! The gradient of a bias.

use burn::prelude::*;
use convkit_geometry::channel_sum::ChannelSum;
use convkit_geometry::operator::{Input, Output};

use super::kernel::{Floats, Kernel};
use super::long_sums::channel_sums;

impl Kernel for ChannelSum {
    fn compute<B: Backend>(&self, Input { input }: Input<Floats<B>>) -> Output<Floats<B>> {
        Output { output: channel_sums(input.reshape(self.input.by_channel())) }
    }
}
