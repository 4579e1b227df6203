//! Makes a doctest of every Rust example in this workspace's manual.

#![doc = include_str!("../../README.md")]
