//! Which examples of a batch each process takes.

use burn_convkit::parallel::Team;

/// This process's part of a batch, which may be empty.
#[derive(Clone, Copy)]
pub struct Share {
    rank: usize,
    size: usize,
}

impl Share {
    /// Of this process in `team`.
    pub fn of(team: &dyn Team) -> Self {
        Self { rank: team.rank(), size: team.size() }
    }

    /// The items of `batch` that fall to this process.
    pub fn take<T>(self, batch: &[T]) -> impl Iterator<Item = &T> {
        batch.iter().skip(self.rank).step_by(self.size)
    }
}
