//! The largest sizes that operators accept. `docs/limits.md` lists them.

use crate::error::{Problem, require};

/// Of a padded axis, a stride and a kernel's reach, so that GPU coordinates fit an `i32`.
pub const MAX_AXIS_LENGTH: usize = i32::MAX as usize;
/// Of one channel's kernel.
pub const MAX_TAPS: usize = 1 << 20;
/// On either side of a layer.
pub const MAX_CHANNELS: usize = 1 << 24;
/// Of a weight.
pub const MAX_WEIGHT_ELEMENTS: u64 = i32::MAX as u64;
/// Of any other tensor: 256 GiB in f32.
pub const MAX_ELEMENTS: u64 = 1 << 36;

/// Refuses a shape that is past the limit, or would be if its empty axes had one entry.
pub fn require_tensor(name: &str, shape: &[usize]) -> Result<(), Problem> {
    require_at_most(name, shape, MAX_ELEMENTS)
}

/// Refuses the weight of a layer with these `channels` on its two sides.
pub fn require_weight(shape: &[usize], channels: [usize; 2]) -> Result<(), Problem> {
    channels.into_iter().try_for_each(require_channels)?;
    require_at_most("weight", shape, MAX_WEIGHT_ELEMENTS)
}

/// Refuses a layer with no channels or too many.
pub fn require_channels(channels: usize) -> Result<(), Problem> {
    let text = format_args!(
        "there are {channels} channels; there must be from 1 to the limit of {MAX_CHANNELS}"
    );
    require!(channels > 0, EmptyAxis, "{text}");
    require!(channels <= MAX_CHANNELS, PastLimit, "{text}");
    Ok(())
}

pub(crate) fn require_taps(kernel: &[usize]) -> Result<(), Problem> {
    require!(
        kernel.iter().fold(1, |taps: usize, &size| taps.saturating_mul(size)) <= MAX_TAPS,
        PastLimit,
        "the kernel {kernel:?} has more taps than the limit of {MAX_TAPS}"
    );
    Ok(())
}

fn require_at_most(name: &str, shape: &[usize], limit: u64) -> Result<(), Problem> {
    let limit = limit.min((isize::MAX as usize / size_of::<f64>()) as u64);
    require!(
        shape.iter().fold(1, |count: u64, &len| count.saturating_mul(len.max(1) as u64)) <= limit,
        PastLimit,
        "the {name} would have shape {shape:?}, more than the limit of {limit} elements"
    );
    Ok(())
}
