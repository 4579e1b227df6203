//! The file that a run resumes from. It is one file, so that a stop cannot leave half of it new.
//!
//! It holds a line of JSON, the record of the weights, the record of the optimiser, and a CRC-32 of
//! all that. Random numbers are not in it: each step's follow from the seed and the step's number.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::recipe::Recipe;

/// The name of the checkpoint in a run's folder.
pub const CHECKPOINT_FILE: &str = "checkpoint.bin";
const FORMAT: u32 = 1;

pub(super) struct Checkpoint<'a> {
    pub(super) state: State,
    pub(super) weights: &'a [u8],
    pub(super) optimizer: &'a [u8],
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) recipe: Recipe,
    pub(super) steps_done: usize,
    /// As they were planned then.
    pub(super) steps: usize,
    /// For the summary of a run that has no step left.
    pub(super) step_ms: f64,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    weights_bytes: usize,
    #[serde(flatten)]
    state: State,
}

impl<'a> Checkpoint<'a> {
    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        let header =
            Header { format: FORMAT, weights_bytes: self.weights.len(), state: self.state.clone() };
        let mut bytes =
            [&serde_json::to_vec(&header)?[..], b"\n", self.weights, self.optimizer].concat();
        bytes.extend(checksum(&bytes));
        Ok(bytes)
    }

    pub(super) fn decode(bytes: &'a [u8]) -> Result<Self> {
        const DAMAGED: &str = "it is cut short or damaged";
        let (bytes, stated) = bytes.split_last_chunk().context(DAMAGED)?;
        ensure!(checksum(bytes) == *stated, DAMAGED);
        let line_end = bytes.iter().position(|&byte| byte == b'\n').context(DAMAGED)?;
        let Header { format, weights_bytes, state } = serde_json::from_slice(&bytes[..line_end])?;
        ensure!(format == FORMAT, "it has the format {format}, which a later version wrote");
        let (weights, optimizer) =
            bytes[line_end + 1..].split_at_checked(weights_bytes).context(DAMAGED)?;
        Ok(Self { state, weights, optimizer })
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut checksum = flate2::Crc::new();
    checksum.update(bytes);
    checksum.sum().to_le_bytes()
}
