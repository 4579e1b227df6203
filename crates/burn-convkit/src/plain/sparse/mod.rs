//! The sparse operators: gather rows, then add them into place.

mod conv;
mod pairs;
mod pool;
