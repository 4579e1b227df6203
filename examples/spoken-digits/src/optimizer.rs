//! Keeps the optimiser that a `Learner` takes and does not give back, so that the run can save it.

use std::sync::{Arc, Mutex, MutexGuard};

use burn::module::AutodiffModule;
use burn::optim::{GradientsParams, MultiGradientsParams, Optimizer};
use burn::tensor::backend::AutodiffBackend;

/// Its clones all step one optimiser.
#[derive(Clone)]
pub struct Shared<O>(Arc<Mutex<O>>);

impl<O> Shared<O> {
    pub fn new(optimizer: O) -> Self {
        Self(Arc::new(Mutex::new(optimizer)))
    }

    pub fn lock(&self) -> MutexGuard<'_, O> {
        self.0.lock().expect("a step that panics ends the program")
    }
}

impl<B: AutodiffBackend, M: AutodiffModule<B>, O: Optimizer<M, B>> Optimizer<M, B> for Shared<O> {
    type Record = O::Record;

    fn step(&mut self, rate: f64, module: M, grads: GradientsParams) -> M {
        self.lock().step(rate, module, grads)
    }

    fn step_multi(&mut self, rate: f64, module: M, grads: MultiGradientsParams) -> M {
        self.lock().step_multi(rate, module, grads)
    }

    fn to_record(&self) -> O::Record {
        self.lock().to_record()
    }

    fn load_record(self, record: O::Record) -> Self {
        let loaded = self.lock().clone().load_record(record);
        *self.lock() = loaded;
        self
    }
}
