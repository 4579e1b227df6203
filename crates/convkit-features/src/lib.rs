//! Has no code, only dependencies.
//!
//! Each backend turns on features of crates that all of Burn depends on, such as `num-traits`. So
//! cargo checks Burn again for each of our features. Beside this crate, those are always on.
//!
//! It depends on neither `burn` nor `burn-convkit`, so a feature of ours must still turn on all that
//! it names in those two.
