//! Checks and times each network of a file.

use std::any::Any;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use burn::backend::Autodiff;
use burn::prelude::*;
use burn_convkit::ConvkitBackend;
use burn_convkit::checkpoint::{Origin, load_file};
use burn_convkit::cpu::Effect;
use burn_convkit::store::{ModuleStore, SafetensorsStore};
use convkit_harness::backward_from;
use convkit_reference::relative_error;
use convkit_workloads::network::Spec;
use convkit_workloads::read_entries;

use super::burns_model::BurnsNetwork;
use super::model::{Model, Network};
use super::profile;
use crate::operator::{array, random};
use crate::timing::Timer;

/// Of an output, relative to the largest expected value.
const TOLERANCE: f64 = 1e-3;

/// What to do with each network.
pub struct Networks<'a> {
    /// The folder of each network's weights, input and output.
    pub weights: Option<&'a Path>,
    pub json: bool,
    pub profile: bool,
    /// Calls between two waits for the device.
    pub queue: NonZeroUsize,
}

/// Whose layers a network is built of.
pub trait Layers {
    /// For an input of rank `D`, with `N` spatial axes.
    fn time<B: ConvkitBackend, const D: usize, const N: usize>(
        options: &Networks,
        name: &str,
        spec: &Spec,
        device: &B::Device,
    ) -> Result<()>;
}

pub struct OurLayers;

impl Layers for OurLayers {
    fn time<B: ConvkitBackend, const D: usize, const N: usize>(
        options: &Networks,
        name: &str,
        spec: &Spec,
        device: &B::Device,
    ) -> Result<()> {
        let mut network = Network::<B>::new(spec, device)?;
        if let Some(folder) = options.weights {
            let path = folder.join(format!("{name}.safetensors"));
            load_file(&mut network, &path, Origin::PyTorch)?;
            let error = output_error::<B, D, N>(&network, spec, &path, device)?;
            eprintln!("{name}: the output is off by {error:.1e} of its largest value");
            ensure!(error <= TOLERANCE, "the output is off by more than the {TOLERANCE:e} allowed");
        }
        options.time::<B, D, N, Network<_>>(name, spec, network, device)
    }
}

pub struct BurnsLayers;

impl Layers for BurnsLayers {
    fn time<B: ConvkitBackend, const D: usize, const N: usize>(
        options: &Networks,
        name: &str,
        spec: &Spec,
        device: &B::Device,
    ) -> Result<()> {
        options.time::<B, D, N, BurnsNetwork<_>>(
            name,
            spec,
            BurnsNetwork::new(spec, device)?,
            device,
        )
    }
}

impl Networks<'_> {
    pub fn run<B: ConvkitBackend, L: Layers>(
        &self,
        file: &Path,
        filter: &str,
        device: &B::Device,
    ) -> Result<()> {
        let networks = read_entries::<Spec>(file, filter)?;
        ensure!(!networks.is_empty(), "no network's name contains {filter:?}");
        burn_convkit::keep_freed_memory();
        for (name, spec) in networks {
            let done = match spec.input.len() {
                3 => L::time::<B, 3, 1>(self, &name, &spec, device),
                4 => L::time::<B, 4, 2>(self, &name, &spec, device),
                5 => L::time::<B, 5, 3>(self, &name, &spec, device),
                rank => bail!("network {name}: the input has {rank} axes; it must have 3 to 5"),
            };
            done.with_context(|| format!("network {name}"))?;
        }
        Ok(())
    }

    /// Inference on `network`, and training on a `Trained` one.
    fn time<B: Backend, const D: usize, const N: usize, Trained: Model<Autodiff<B>>>(
        &self,
        name: &str,
        spec: &Spec,
        network: impl Model<B>,
        device: &B::Device,
    ) -> Result<()> {
        let mut shape = array::<D>("input", &spec.input)?;
        let input = random::<B, D>(shape, device);
        // A mistake in the description shows here, and not in the timed calls.
        let mut output_shape = network.forward::<D, N>(spec, input.clone())?.dims();
        self.report::<B>(name, "infer", device, || {
            Box::new(network.forward::<D, N>(spec, input.clone()))
        })?;

        let network = Trained::new(spec, device)?;
        shape[0] = spec.train_batch;
        output_shape[0] = spec.train_batch;
        let batch = random(shape, device);
        let grad = random(output_shape, device);
        // An optimiser would change the weights after each step, so none may stay packed.
        Effect::PackedWeights.turn_off();
        let reported = self.report::<B>(name, "train", device, || {
            let output = network.forward::<D, N>(spec, batch.clone());
            Box::new(output.map(|output| backward_from(output, grad.clone())))
        });
        Effect::PackedWeights.turn_on();
        reported
    }

    fn report<B: Backend>(
        &self,
        name: &str,
        pass: &str,
        device: &B::Device,
        call: impl Fn() -> Box<dyn Any>,
    ) -> Result<()> {
        let ms = Timer::<B>::new(device, self.queue).median_ms(&call)?;
        if self.json {
            println!("{}", serde_json::json!({ "name": name, "pass": pass, "ms": ms }));
        } else {
            println!("{name:28}{pass:11}{ms:10.2} ms");
        }
        if self.profile {
            let percent =
                |(operator, share): (String, f64)| format!("{operator} {:.1}%", 100.0 * share);
            let shares: Vec<_> =
                profile::shares(|| drop(call())).into_iter().map(percent).collect();
            println!("    {}", shares.join(", "));
        }
        Ok(())
    }
}

/// Against the output that the file at `path` holds for its input.
fn output_error<B: ConvkitBackend, const D: usize, const N: usize>(
    network: &Network<B>,
    spec: &Spec,
    path: &Path,
    device: &B::Device,
) -> Result<f64> {
    let mut store = SafetensorsStore::from_file(path);
    let mut saved = |name: &str| -> Result<TensorData> {
        let snapshot = store.get_snapshot(name)?;
        let snapshot = snapshot.with_context(|| format!("{} has no {name}", path.display()))?;
        Ok(snapshot.to_data()?)
    };
    let input = saved("input")?;
    let want = saved("output")?;
    ensure!(input.rank() == D, "the saved input has shape {:?}", input.shape);
    let got = network.forward::<D, N>(spec, Tensor::from_data(input, device))?.into_data();
    ensure!(got.shape == want.shape, "the output has shape {:?}, not {:?}", got.shape, want.shape);
    let [got, want] = [got, want].map(|data| data.iter::<f64>().collect::<Vec<_>>());
    Ok(relative_error(&got, &want))
}

#[cfg(test)]
mod tests {
    use burn::backend::Flex;

    use super::*;

    fn fixtures() -> std::path::PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
    }

    fn check(file: &Path, name: &str) -> Result<f64> {
        let device = Default::default();
        let (_, spec) = read_entries::<Spec>(file, name)?.remove(0);
        let path = fixtures().join(format!("{name}.safetensors"));
        let mut network = Network::<Flex>::new(&spec, &device)?;
        load_file(&mut network, &path, Origin::PyTorch)?;
        output_error::<Flex, 4, 2>(&network, &spec, &path, &device)
    }

    #[test]
    fn a_network_of_every_kind_of_node_gives_pytorchs_output() {
        assert!(check(&fixtures().join("networks.json"), "every-node").unwrap() < 1e-4);
    }

    #[test]
    fn burns_layers_give_the_shape_that_ours_do() {
        let device = Default::default();
        let (_, spec) = read_entries::<Spec>(&fixtures().join("networks.json"), "every-node")
            .unwrap()
            .remove(0);
        let input = random::<Flex, 4>(array("input", &spec.input).unwrap(), &device);
        let ours = Network::new(&spec, &device).unwrap().forward::<4, 2>(&spec, input.clone());
        let burns = BurnsNetwork::new(&spec, &device).unwrap().forward::<4, 2>(&spec, input);
        assert_eq!(burns.unwrap().dims(), ours.unwrap().dims());
    }

    #[test]
    fn the_listed_networks_can_be_built() {
        let networks = read_entries::<Spec>(&fixtures().join("../networks.json"), "").unwrap();
        assert_eq!(networks.len(), 5);
        for (_, spec) in networks {
            Network::<Flex>::new(&spec, &Default::default()).unwrap();
        }
    }
}
