//! Gives every process the weights of the first.

use std::collections::VecDeque;
use std::io;

use burn::module::{ModuleMapper, ModuleVisitor, Param};
use burn::prelude::*;
use burn::tensor::BasicOps;

use super::team::Team;
use crate::compat::settle_moments;

/// The module with the values that it has in process 0, running moments included.
///
/// Each process keeps its own device, and its own ids of the parameters.
///
/// # Errors
///
/// If the processes' modules differ in a shape or a type, or a process is lost.
pub fn broadcast_weights<B: Backend, M: Module<B>>(
    team: &mut dyn Team,
    module: M,
) -> io::Result<M> {
    // A training step's pending moments would later replace the received ones.
    settle_moments(&module);
    let mut values = Values(VecDeque::new());
    module.visit(&mut values);
    require_same_layout(team, &values)?;
    for data in &mut values.0 {
        let mut bytes = data.as_bytes().to_vec();
        team.broadcast(0, &mut bytes)?;
        *data = TensorData::from_bytes_vec(bytes, data.shape.clone(), data.dtype);
    }
    Ok(if team.rank() == 0 { module } else { module.map(&mut values) })
}

fn require_same_layout(team: &mut dyn Team, values: &Values) -> io::Result<()> {
    let describe = |data: &TensorData| format!("{:?} of {:?}\n", data.shape.to_vec(), data.dtype);
    let own: String = values.0.iter().map(describe).collect();
    let all = team.gather(own.as_bytes())?;
    let Some(other) = all.iter().position(|layout| *layout != all[0]) else { return Ok(()) };

    let [first, second] = [0, other].map(|rank| String::from_utf8_lossy(&all[rank]));
    let index = first.lines().zip(second.lines()).take_while(|(one, two)| one == two).count();
    let [first, second] =
        [&first, &second].map(|layout| layout.lines().nth(index).unwrap_or("absent"));
    Err(io::Error::other(format!(
        "the models differ: tensor {index} is {first} in process 0, but {second} in process {other}"
    )))
}

/// Takes a module's values as a visitor, and puts them back as a mapper.
struct Values(VecDeque<TensorData>);

impl Values {
    fn next_like<B: Backend, const D: usize, K: BasicOps<B>>(
        &mut self,
        old: &Tensor<B, D, K>,
    ) -> Tensor<B, D, K> {
        let data = self.0.pop_front().expect("a module maps the parameters that it visits");
        Tensor::from_data(data, (&old.device(), old.dtype()))
    }
}

impl<B: Backend> ModuleVisitor<B> for Values {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        self.0.push_back(param.val().into_data());
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<B, D, Int>>) {
        self.0.push_back(param.val().into_data());
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<B, D, Bool>>) {
        self.0.push_back(param.val().into_data());
    }
}

impl<B: Backend> ModuleMapper<B> for Values {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        param.map(|old| self.next_like(&old).set_require_grad(old.is_require_grad()))
    }

    fn map_int<const D: usize>(
        &mut self,
        param: Param<Tensor<B, D, Int>>,
    ) -> Param<Tensor<B, D, Int>> {
        param.map(|old| self.next_like(&old))
    }

    fn map_bool<const D: usize>(
        &mut self,
        param: Param<Tensor<B, D, Bool>>,
    ) -> Param<Tensor<B, D, Bool>> {
        param.map(|old| self.next_like(&old))
    }
}
