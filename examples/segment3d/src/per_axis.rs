//! Options that take a number for each axis.

use std::str::FromStr;

use anyhow::{Result, bail};

/// Three numbers with commas between them, or one for all axes.
pub fn parse_per_axis<T: FromStr + Copy>(text: &str) -> Result<[T; 3]> {
    let numbers: Option<Vec<T>> = text.split(',').map(|part| part.trim().parse().ok()).collect();
    match numbers.as_deref() {
        Some(&[all]) => Ok([all; 3]),
        Some(&[x, y, z]) => Ok([x, y, z]),
        _ => bail!("it must be one number, or three with commas between them"),
    }
}
