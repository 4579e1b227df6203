//! Data-parallel training, with threads in place of processes.

use std::io;
use std::sync::{Barrier, Mutex};

use burn::backend::{Autodiff, Flex};
use burn::module::{AutodiffModule, Param};
use burn::optim::GradientsParams;
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::ConvkitBackend;
use burn_convkit::nn::{BatchNorm, BatchNormConfig, Conv1d, Conv1dConfig};
use burn_convkit::parallel::{Team, broadcast_weights, sum_gradients};

use crate::support::*;

/// Where the threads of a team meet. Each puts down its values, and then reads those of all.
struct Table {
    places: Mutex<Vec<Vec<f64>>>,
    barrier: Barrier,
}

struct Seat<'a> {
    rank: usize,
    table: &'a Table,
}

impl Seat<'_> {
    fn exchange(&self, own: impl Iterator<Item = f64>) -> Vec<Vec<f64>> {
        self.table.places.lock().unwrap()[self.rank] = own.collect();
        self.table.barrier.wait();
        let all = self.table.places.lock().unwrap().clone();
        self.table.barrier.wait();
        all
    }
}

impl Team for Seat<'_> {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.table.places.lock().unwrap().len()
    }

    fn broadcast(&mut self, from: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
        let all = self.exchange(bytes.iter().map(|&byte| byte.into()));
        *bytes = all[from].iter().map(|&byte| byte as u8).collect();
        Ok(())
    }

    fn sum_f32(&mut self, values: &mut [f32]) -> io::Result<()> {
        let mut wide: Vec<f64> = values.iter().map(|&value| value.into()).collect();
        self.sum_f64(&mut wide)?;
        values.iter_mut().zip(wide).for_each(|(value, sum)| *value = sum as f32);
        Ok(())
    }

    fn sum_f64(&mut self, values: &mut [f64]) -> io::Result<()> {
        let all = self.exchange(values.iter().copied());
        for (index, value) in values.iter_mut().enumerate() {
            *value = all.iter().map(|terms| terms[index]).sum();
        }
        Ok(())
    }
}

/// What `job` gives for each of the `inputs`, each in a thread of one team.
fn in_threads<I: Send, T: Send>(inputs: Vec<I>, job: impl Fn(&mut Seat, I) -> T + Sync) -> Vec<T> {
    let size = inputs.len();
    let table = &Table { places: Mutex::new(vec![Vec::new(); size]), barrier: Barrier::new(size) };
    let job = &job;
    std::thread::scope(|scope| {
        let start = |(rank, input)| scope.spawn(move || job(&mut Seat { rank, table }, input));
        let threads: Vec<_> = inputs.into_iter().enumerate().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[derive(Module, Debug)]
struct Net<B: Backend> {
    conv: Conv1d<B>,
    /// The loss leaves it out.
    norm: BatchNorm<B>,
    frozen: Param<Tensor<B, 1>>,
    counter: Param<Tensor<B, 1, Int>>,
}

impl<B: ConvkitBackend> Net<B> {
    /// Every value differs with `rank`, the running moments too.
    fn new(rank: usize, channels: usize) -> Self {
        let device = Default::default();
        let norm = BatchNormConfig::new(2).init(&device);
        norm.forward(Tensor::<B, 3>::full([2, 2, 3], rank as f32 + 1.0, &device));
        Self {
            conv: Conv1dConfig::new(2, channels, 3).init(&device),
            norm,
            frozen: Param::from_tensor(Tensor::full([1], rank as f32 + 2.0, &device))
                .set_require_grad(false),
            counter: Param::initialized(
                Default::default(),
                Tensor::full([1], rank as i32, &device),
            ),
        }
    }

    fn loss(&self, x: Tensor<B, 3>) -> Tensor<B, 1> {
        self.conv.forward(x).square().sum() * self.frozen.val()
    }
}

/// Two take half of the batch each, and the third has nothing to do.
fn a_team_gets_the_gradients_of_one_process_on_the_whole_batch<B: ConvkitBackend>() {
    let new = |rank| Net::<Autodiff<B>>::new(rank, 3);
    let batch = random::<Autodiff<B>, 3>([4, 2, 9]);
    let found = in_threads(Vec::from_iter((0..3).map(new)), |team, net| {
        let net = broadcast_weights(team, net).unwrap();
        let own = match team.rank {
            2 => GradientsParams::new(),
            rank => GradientsParams::from_grads(
                net.loss(batch.clone().narrow(0, 2 * rank, 2)).backward(),
                &net,
            ),
        };
        (sum_gradients(team, &net, own).unwrap(), net)
    });

    let first = &found[0].1;
    let expected = first.conv.weight.grad(&first.loss(batch).backward()).unwrap();
    for (grads, net) in &found {
        let sum = grads.get::<B, 3>(net.conv.weight.id).unwrap();
        assert!(convkit_reference::relative_error(&values(sum), &values(expected.clone())) < 1e-6);
        // The weight and the bias.
        assert_eq!(grads.len(), 2);
        assert!(net.conv.weight.val().is_require_grad() && !net.frozen.val().is_require_grad());
        assert_eq!(values(net.frozen.val()), [2.0]);
        assert_eq!(net.counter.val().into_data().iter::<i32>().next(), Some(0));
        assert_eq!(values(net.valid().norm.running_mean.value()), [f64::from(0.1f32); 2]);
    }
}

on_every_backend!(a_team_gets_the_gradients_of_one_process_on_the_whole_batch);

#[test]
fn a_tied_weight_is_added_once_and_keeps_its_type_and_precision() {
    for (dtype, terms) in [(DType::F64, [1.0, 1e-12]), (DType::F16, [1.0, 0.5])] {
        let weight = |term| (term, tensor::<Autodiff<Flex>, 1>(vec![1.0], [1], dtype));
        let sums = in_threads(terms.map(weight).into(), |team, (term, weight)| {
            let weight = Param::from_tensor(weight);
            let tied = vec![weight.clone(), weight.clone()];
            let own = GradientsParams::from_grads((weight.val() * term).sum().backward(), &tied);
            sum_gradients(team, &tied, own).unwrap().get::<Flex, 1>(weight.id).unwrap()
        });
        for sum in sums {
            assert_eq!((sum.dtype(), values(sum)), (dtype, vec![terms[0] + terms[1]]));
        }
    }
}

#[test]
fn different_models_are_refused_in_every_process() {
    let nets = [3, 3, 4].map(|channels| Net::<Flex>::new(0, channels));
    for refusal in in_threads(nets.into(), |team, net| broadcast_weights(team, net).unwrap_err()) {
        assert_eq!(
            refusal.to_string(),
            "the models differ: tensor 0 is [3, 2, 3] of F32 in process 0, but [4, 2, 3] of F32 in process 2"
        );
    }
}
