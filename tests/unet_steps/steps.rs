//! Records training steps, and tells what they would make a GPU wait for.

use std::collections::HashSet;
use std::fmt::Debug;
use std::sync::{Mutex, PoisonError};

use burn::module::AutodiffModule;
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use convkit_gates::recorder::{Launch, Log, Recorder, Target};

use crate::backend::Recording;

/// The device has one log, so tests take turns.
static TURN: Mutex<()> = Mutex::new(());

/// The log of one step of Adam for each of `sizes`. `logits` has the classes on axis 1.
pub fn record<M: AutodiffModule<Recording>, S, const D: usize>(
    new_network: impl FnOnce() -> M,
    sizes: &[S],
    logits: impl Fn(&M, &S) -> Tensor<Recording, D>,
) -> Vec<Log> {
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut network = new_network();
    let mut optimizer = AdamConfig::new().init();
    let mut logs = Vec::new();
    Recorder::take_log(Target::H100);
    for size in sizes {
        let log_p = log_softmax(logits(&network, size), 1);
        let truth = TensorData::zeros::<f32, _>(log_p.shape());
        let truth = Tensor::from_data(truth, &log_p.device());
        let loss = -(log_p * truth).sum();
        let grads = GradientsParams::from_grads(loss.backward(), &network);
        network = optimizer.step(1e-3, network, grads);
        logs.push(Recorder::take_log(Target::H100));
    }
    logs
}

fn is_ours(launch: &Launch) -> bool {
    launch.kernel_path().starts_with("convkit_cubecl::")
}

/// No step reads from the device, and none but the first needs a new shader of ours.
///
/// Burn's own kernels, for the loss and the optimiser, pick vector widths and are tuned by size.
/// Their new shaders are only printed.
#[track_caller]
pub fn assert_steady(sizes: &[impl Debug], logs: &[Log]) {
    let mut compiled = HashSet::new();
    let mut late = Vec::new();
    for (step, (size, log)) in sizes.iter().zip(logs).enumerate() {
        assert_eq!(log.read_backs, 0, "read-backs at size {size:?}");
        let our_launches = log.launches.iter().filter(|launch| is_ours(launch)).count();
        assert!(our_launches > 0, "none of our kernels ran at size {size:?}");

        let is_new = |launch: &&Launch| compiled.insert(launch.shader_id());
        let (ours, burns): (Vec<_>, Vec<_>) =
            log.launches.iter().filter(is_new).partition(|launch| is_ours(launch));
        println!(
            "{size:?}: {} launches, {our_launches} ours; new shaders: {} ours, {} Burn's",
            log.launches.len(),
            ours.len(),
            burns.len()
        );
        if step > 0 {
            late.extend(ours.iter().map(|launch| format!("{size:?}: {}", launch.shader_id())));
            let names: HashSet<_> = burns.iter().map(|launch| launch.kernel_name()).collect();
            println!("    {names:?}");
        }
    }
    assert!(late.is_empty(), "a new size compiled these shaders:\n{}", late.join("\n"));
}
