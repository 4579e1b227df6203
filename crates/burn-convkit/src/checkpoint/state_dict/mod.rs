//! State dicts: tensors by name, from a file or from a store.

mod checked;
mod layout;
mod loader;
mod names;
mod numbering;
mod pytorch_file;
mod pytorch_store;
mod safetensors_file;
mod saved;
mod snapshots;
mod store;
mod weight_norm;

pub use loader::Loader;
pub use pytorch_store::PytorchStore;
pub use store::load_weights;
