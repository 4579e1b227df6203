//! The stream on which a kernel map is uploaded.
//!
//! CubeCL gives each thread a stream with its own memory, and a queued launch does not keep a buffer
//! alive. Only the order within one stream stops a freed buffer from being overwritten before that
//! launch has read it. So a map must be uploaded on the stream that will read it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cubecl::prelude::Runtime;
use cubecl::stream_id::StreamId;

use crate::gpu::Gpu;

/// For each device, the stream that last read a kernel map.
fn last_readers() -> MutexGuard<'static, BTreeMap<u64, StreamId>> {
    static LAST_READERS: Mutex<BTreeMap<u64, StreamId>> = Mutex::new(BTreeMap::new());
    LAST_READERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Under which a map keeps its copy for this device and the current stream. No other stream finds it.
pub(crate) fn upload_key<R: Runtime>(gpu: &Gpu<R>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (gpu.key, StreamId::current()).hash(&mut hasher);
    hasher.finish()
}

/// Notes that the current stream reads a map.
pub(crate) fn note_reader<R: Runtime>(gpu: &Gpu<R>) {
    last_readers().insert(gpu.key, StreamId::current());
}

/// Runs `upload` on the stream that last read a map. If another reads this one, it uploads it again.
pub(crate) fn on_last_reader<R: Runtime>(gpu: &Gpu<R>, upload: impl FnOnce()) {
    let reader = last_readers().get(&gpu.key).copied();
    reader.unwrap_or_else(StreamId::current).executes(upload);
}
