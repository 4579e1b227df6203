//! Starts or resumes a run, takes its steps, and saves it after each epoch.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use burn::module::AutodiffModule;
use burn::optim::{AdamConfig, GradientsAccumulator, GradientsParams, Optimizer};
use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use burn_convkit::parallel::{Team, broadcast_weights, sum_gradients};

use super::checkpoint::{CHECKPOINT_FILE, Checkpoint, State};
use super::finite::is_finite;
use super::out_folder::OutFolder;
use super::outcome::{Outcome, SUMMARY_FILE};
use super::recipe::Recipe;
use super::steps::{Steps, mean, median, milliseconds};
use crate::weights::{Adam, WEIGHTS_FILE, decode, decode_optimizer, encode, encode_optimizer};

/// The name of the config in a model's folder.
pub const CONFIG_FILE: &str = "config.json";

/// What a run will do.
pub struct Plan<'a> {
    /// The folder of `--out`.
    pub out: Option<&'a Path>,
    /// Whether to go on from the checkpoint there, if it has one.
    pub resume: bool,
    /// What the run that is resumed, and every other process, must have too.
    pub recipe: Recipe,
    /// In all.
    pub steps: usize,
    /// Between two saves.
    pub steps_per_epoch: usize,
    /// The optimiser's settings.
    pub adam: AdamConfig,
    /// The text of the model's config, if it has one.
    pub config: Option<String>,
    /// The names of the files that the example saves at the end, beside the summary.
    pub results: &'a [&'static str],
}

/// A network in training with Adam. Only process 0 prints and writes.
pub struct Run<B: AutodiffBackend, M: AutodiffModule<B>> {
    /// After the steps so far.
    pub net: M,
    /// After the steps so far.
    pub optimizer: Adam<B, M>,
    /// The steps so far.
    pub steps: Steps,
    /// As of the last save.
    state: State,
    config: Option<String>,
    out: Option<OutFolder>,
    is_leader: bool,
    /// When the last step ended.
    idle_since: Instant,
    device: B::Device,
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Run<B, M> {
    /// Every process starts from what process 0 has: its checkpoint, or else its `net`.
    pub fn start(plan: Plan, net: M, team: &mut dyn Team, device: &B::Device) -> Result<Self> {
        let recipe = plan.recipe.clone().with("weights for", WEIGHTS_FILE);
        recipe.clone().with("steps", plan.steps).require_in_all(team)?;
        let is_leader = team.rank() == 0;
        let mut out = plan.out.filter(|_| is_leader).map(|path| plan.open(path)).transpose()?;
        let mut saved = match &mut out {
            Some(out) => plan.checkpoint_to_resume(&recipe, out)?,
            None => Vec::new(),
        };
        // The other machines may not see the folder.
        team.broadcast(0, &mut saved)?;

        let mut state = State { recipe, steps_done: 0, steps: plan.steps, step_ms: 0.0 };
        let (net, optimizer) = if saved.is_empty() {
            (broadcast_weights(team, net)?, plan.adam.init())
        } else {
            let checkpoint = Checkpoint::decode(&saved)?;
            state = State { steps: plan.steps, ..checkpoint.state };
            let optimizer = decode_optimizer(plan.adam.init(), checkpoint.optimizer, device)?;
            (decode(net, checkpoint.weights, device)?, optimizer)
        };
        if is_leader && team.size() > 1 {
            println!(
                "{} processes, with {} thread(s) in this one",
                team.size(),
                rayon::current_num_threads()
            );
        }
        let steps = Steps::new(state.steps_done, plan.steps, plan.steps_per_epoch, is_leader);
        Ok(Self {
            net,
            optimizer,
            steps,
            state,
            config: plan.config,
            out,
            is_leader,
            idle_since: Instant::now(),
            device: device.clone(),
        })
    }

    /// One step on the mean loss of a batch, of which this process has the examples `own`.
    ///
    /// Examples may differ in size, since each goes through the network by itself.
    pub fn step<E>(
        &mut self,
        team: &mut dyn Team,
        learning_rate: f64,
        batch_size: usize,
        own: impl IntoIterator<Item = E>,
        mut loss_of: impl FnMut(&M, E) -> Result<Tensor<B, 1>>,
    ) -> Result<()> {
        let start = Instant::now();
        self.steps.loading_ms.push(milliseconds(start - self.idle_since));
        let mut grads = GradientsAccumulator::new();
        let mut losses = Vec::new();
        for example in own {
            let loss = loss_of(&self.net, example)? / batch_size as f64;
            grads.accumulate(&self.net, GradientsParams::from_grads(loss.backward(), &self.net));
            losses.push(loss.inner());
        }
        // This waits for the slowest process, so that the all-reduce is timed by itself.
        let mut loss =
            [losses.into_iter().flat_map(|loss| loss.into_data().iter::<f64>().next()).sum()];
        team.sum_f64(&mut loss)?;

        let all_reduce = Instant::now();
        let grads = sum_gradients(team, &self.net, grads.grads())?;
        if team.size() > 1 {
            self.steps.all_reduce_ms.push(milliseconds(all_reduce.elapsed()));
        }
        self.net = self.optimizer.step(learning_rate, self.net.clone(), grads);
        B::sync(&self.device)?;

        self.steps.record(start.elapsed(), loss[0])?;
        if self.steps.ends_an_epoch() || self.steps.done() == self.state.steps {
            self.save()?;
        }
        self.idle_since = Instant::now();
        Ok(())
    }

    /// Writes the model and the checkpoint. [`Self::step`] does so after each epoch.
    pub fn save(&mut self) -> Result<()> {
        let Some(out) = &mut self.out else { return Ok(()) };
        // The loss would show it only in the next step, once the last good checkpoint is gone.
        ensure!(
            is_finite(&self.net),
            "a weight became NaN or infinite in step {}",
            self.steps.done()
        );
        self.state.steps_done = self.steps.done();
        self.state.step_ms = median(&self.steps.step_ms).unwrap_or(self.state.step_ms);
        let weights = encode(self.net.valid())?;
        let optimizer = encode_optimizer(&self.optimizer)?;
        let checkpoint =
            Checkpoint { state: self.state.clone(), weights: &weights, optimizer: &optimizer }
                .encode()?;
        // In this order, whoever sees a file of a new folder also finds those before it.
        let mut files =
            Vec::from_iter(self.config.as_ref().map(|text| (CONFIG_FILE, text.as_bytes())));
        files.extend([(WEIGHTS_FILE, &weights[..]), (CHECKPOINT_FILE, &checkpoint[..])]);
        out.save(&files)
    }

    /// The trained network, and what reports on it. Nothing but in process 0.
    pub fn finish(self) -> Option<(M::InnerModule, Outcome)> {
        let step_ms = median(&self.steps.step_ms).unwrap_or(self.state.step_ms);
        let loading_ms = mean(&self.steps.loading_ms);
        let all_reduce_ms = median(&self.steps.all_reduce_ms);
        let outcome = Outcome { out: self.out, step_ms, loading_ms, all_reduce_ms };
        self.is_leader.then(|| (self.net.valid(), outcome))
    }
}

impl Plan<'_> {
    fn open(&self, path: &Path) -> Result<OutFolder> {
        // The weights of either Burn go with the config that they were saved with.
        let own = [SUMMARY_FILE, CONFIG_FILE, "weights.mpk", "weights.bpk", CHECKPOINT_FILE];
        OutFolder::open(path, &[self.results, &own].concat())
    }

    /// Its bytes, once they are checked. None for a new run. Says which it is.
    fn checkpoint_to_resume(&self, recipe: &Recipe, out: &mut OutFolder) -> Result<Vec<u8>> {
        let path = out.path.join(CHECKPOINT_FILE);
        if self.resume && path.try_exists()? {
            out.continue_earlier_run();
            return self.read_checkpoint(recipe, &path).with_context(|| {
                format!("cannot resume from {}; without --resume, a new run starts", path.display())
            });
        }
        if self.resume {
            println!("{} has no checkpoint, so a new run starts", out.path.display());
        }
        out.announce_earlier_run();
        Ok(Vec::new())
    }

    fn read_checkpoint(&self, recipe: &Recipe, path: &Path) -> Result<Vec<u8>> {
        let bytes = std::fs::read(path)?;
        let State { recipe: saved, steps_done, steps, .. } = Checkpoint::decode(&bytes)?.state;
        if let Some([theirs, own]) = saved.differences(recipe) {
            bail!("it was trained with {theirs}, but this run has {own}");
        }
        ensure!(
            steps_done <= self.steps,
            "it has done {steps_done} steps, but this run has only {}",
            self.steps
        );
        println!(
            "resuming from {} after step {steps_done} of {}; that run's files will be updated",
            path.display(),
            self.steps
        );
        if steps != self.steps {
            println!("that run was planned for {steps} steps");
        }
        Ok(bytes)
    }
}

// Only on Burn 0.21.
#[test]
fn weights_that_are_not_finite_leave_the_last_checkpoint() {
    use burn::backend::{Autodiff, Flex};
    use burn::module::Param;
    use burn_convkit::parallel::Alone;

    let folder = tempfile::tempdir().unwrap();
    let device = Default::default();
    let plan = Plan {
        out: Some(folder.path()),
        resume: false,
        recipe: Recipe::new("test"),
        steps: 2,
        steps_per_epoch: 1,
        adam: AdamConfig::new(),
        config: None,
        results: &[],
    };
    let weight = Param::from_tensor(Tensor::<Autodiff<Flex>, 1>::ones([1], &device));
    let mut run = Run::start(plan, weight, &mut Alone, &device).unwrap();
    let checkpoint = || std::fs::read(folder.path().join(CHECKPOINT_FILE)).unwrap();
    run.step(&mut Alone, 0.1, 1, [1.0], |weight, x| Ok((weight.val() * x).sqrt())).unwrap();
    let good = checkpoint();

    // The root of 0 is finite, and its derivative is not.
    let failed = run.step(&mut Alone, 0.1, 1, [0.0], |weight, x| Ok((weight.val() * x).sqrt()));
    assert_eq!(failed.unwrap_err().to_string(), "a weight became NaN or infinite in step 2");
    assert!(checkpoint() == good);
}
