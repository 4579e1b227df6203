//! Data-parallel training: each process takes a share of every batch, and all get the summed gradient.

#[cfg(feature = "collective")]
mod connections;

use std::net::SocketAddr;
use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use burn::module::{ModuleVisitor, Param};
use burn::optim::GradientsParams;
use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
#[cfg(feature = "collective")]
use connections::Connections;

#[derive(clap::Args)]
pub struct TeamOptions {
    /// Processes that share each batch. Needs `--features collective`.
    #[arg(long, default_value = "1")]
    pub processes: NonZeroUsize,
    /// Which of them this is, if you start each yourself. Rank 0 listens, prints and writes --out.
    #[arg(long, requires = "address")]
    rank: Option<usize>,
    /// Where rank 0 listens, without encryption or a password. Default: a free port on loopback.
    #[arg(long, value_name = "IP:PORT")]
    address: Option<SocketAddr>,
}

/// Stands in without the feature, and cannot be made.
#[cfg(not(feature = "collective"))]
enum Connections {}

#[cfg(not(feature = "collective"))]
impl Connections {
    fn open(_: &TeamOptions, _: &str) -> Result<Self> {
        anyhow::bail!(
            "this program was built for one process; build it with `--features collective`"
        )
    }

    fn sum(&mut self, _: Vec<f32>) -> Result<Vec<f32>> {
        match *self {}
    }
}

pub struct Team {
    rank: usize,
    size: usize,
    connections: Option<Connections>,
}

impl TeamOptions {
    pub fn is_leader(&self) -> bool {
        self.rank.unwrap_or(0) == 0
    }

    /// Waits for the others, which must all have the same `recipe`.
    pub fn join(&self, recipe: &str) -> Result<Team> {
        let rank = self.rank.unwrap_or(0);
        let size = self.processes.get();
        ensure!(
            rank < size,
            "--rank is {rank}, but with --processes {size} it must be less than {size}"
        );
        Ok(Team {
            rank,
            size,
            connections: (size > 1).then(|| Connections::open(self, recipe)).transpose()?,
        })
    }
}

impl Team {
    /// This process's part of a batch, which may be empty.
    pub fn share<'a, T>(&self, batch: &'a [T]) -> impl Iterator<Item = &'a T> + use<'a, T> {
        batch.iter().skip(self.rank).step_by(self.size)
    }

    /// The sums over all processes.
    pub fn sum<B: AutodiffBackend>(
        &mut self,
        net: &impl Module<B>,
        grads: GradientsParams,
        loss: Tensor<B::InnerBackend, 1>,
    ) -> Result<(GradientsParams, Tensor<B::InnerBackend, 1>)> {
        let Some(connections) = &mut self.connections else { return Ok((grads, loss)) };
        // One message a step, and not one for each parameter.
        let mut packer = Packer::<B> { grads, parts: vec![loss.clone()] };
        net.visit(&mut packer);
        let sums = connections.sum(Tensor::cat(packer.parts, 0).into_data().iter().collect())?;
        let mut unpacker = Unpacker { grads: GradientsParams::new(), rest: &sums[1..] };
        net.visit(&mut unpacker);
        Ok((unpacker.grads, Tensor::from_floats([sums[0]], &loss.device())))
    }
}

struct Packer<B: AutodiffBackend> {
    grads: GradientsParams,
    parts: Vec<Tensor<B::InnerBackend, 1>>,
}

impl<B: AutodiffBackend> ModuleVisitor<B> for Packer<B> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        let grad = self.grads.remove::<B::InnerBackend, D>(param.id);
        self.parts.push(grad.unwrap_or_else(|| param.val().inner().zeros_like()).reshape([-1]));
    }
}

struct Unpacker<'a> {
    grads: GradientsParams,
    rest: &'a [f32],
}

impl<B: AutodiffBackend> ModuleVisitor<B> for Unpacker<'_> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        let (own, rest) = self.rest.split_at(param.shape().num_elements());
        let grad = Tensor::from_data(TensorData::new(own.into(), param.shape()), &param.device());
        self.grads.register::<B::InnerBackend, D>(param.id, grad);
        self.rest = rest;
    }
}
