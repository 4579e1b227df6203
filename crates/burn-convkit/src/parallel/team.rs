//! The processes that train one model.

use std::io;

/// The processes that train one model, as one of them sees them.
///
/// All must make the same calls in the same order. A call fails if another process is lost.
pub trait Team {
    /// The number of this process, from 0.
    fn rank(&self) -> usize;

    /// How many processes there are.
    fn size(&self) -> usize;

    /// Replaces `bytes` by those of the process `from`, whatever their length.
    fn broadcast(&mut self, from: usize, bytes: &mut Vec<u8>) -> io::Result<()>;

    /// Replaces each value by its sum over all processes, which must have equally many.
    fn sum_f32(&mut self, values: &mut [f32]) -> io::Result<()>;

    /// Like [`Self::sum_f32`].
    fn sum_f64(&mut self, values: &mut [f64]) -> io::Result<()>;

    /// The `bytes` of every process, in order of rank.
    fn gather(&mut self, bytes: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let mut all = vec![bytes.to_vec(); self.size()];
        for (from, bytes) in all.iter_mut().enumerate() {
            self.broadcast(from, bytes)?;
        }
        Ok(all)
    }
}

/// A team of one, so that the same training loop also runs in a single process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Alone;

impl Team for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn broadcast(&mut self, _: usize, _: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }

    fn sum_f32(&mut self, _: &mut [f32]) -> io::Result<()> {
        Ok(())
    }

    fn sum_f64(&mut self, _: &mut [f64]) -> io::Result<()> {
        Ok(())
    }
}
