//! Burn 0.22.
