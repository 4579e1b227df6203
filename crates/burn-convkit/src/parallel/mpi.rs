//! The team of all processes that `mpiexec` started.
//!
//! Building this needs an MPI, such as Open MPI or MPICH, and libclang.
//!
//! ```no_run
//! use burn_convkit::parallel::{Team, mpi};
//!
//! mpi::run(|team| -> std::io::Result<()> {
//!     let mut ranks = [team.rank() as f32];
//!     team.sum_f32(&mut ranks)?;
//!     println!("the ranks add up to {}", ranks[0]);
//!     Ok(())
//! })?;
//! # Ok::<(), std::io::Error>(())
//! ```

use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};

use super::team::Team;

/// MPI counts the values of a message in an `i32`.
const LONGEST_MESSAGE: usize = 1 << 30;

/// All processes of the job. Without `mpiexec`, it is this process alone.
pub struct World(SimpleCommunicator);

/// Starts MPI, runs `job` with all processes as its team, and waits for the others to finish.
///
/// If `job` fails or panics in a team of several, this prints the cause and ends every process.
/// Returning would leave the others waiting for ever. A process that is alone gets its error back.
///
/// # Panics
///
/// If MPI has been started before in this process.
pub fn run<T, E: Display>(job: impl FnOnce(&mut World) -> Result<T, E>) -> Result<T, E> {
    // The kernels have threads of their own, but only this one calls MPI.
    let (universe, _) =
        mpi::initialize_with_threading(Threading::Funneled).expect("MPI can be started only once");
    let mut world = World(universe.world());
    if world.size() == 1 {
        return job(&mut world);
    }
    let cause = match catch_unwind(AssertUnwindSafe(|| job(&mut world))) {
        Ok(Ok(result)) => return Ok(result),
        Ok(Err(error)) => format!("failed: {error:#}"),
        Err(_) => "panicked".into(),
    };
    // One write, so that the lines of several processes do not mix.
    let line = format!("process {} of {} {cause}\n", world.rank(), world.size());
    eprint!("{line}");
    world.0.abort(1)
}

impl World {
    /// How many of the processes run on this machine, and so share its cores. All must ask at once.
    pub fn size_on_this_machine(&mut self) -> usize {
        self.0.split_shared(0).size() as usize
    }

    fn sum<T: Equivalence + Clone>(&self, values: &mut [T]) {
        for sums in values.chunks_mut(LONGEST_MESSAGE) {
            let own = sums.to_vec();
            self.0.all_reduce_into(&own[..], sums, SystemOperation::sum());
        }
    }
}

// A call of MPI that fails does not return: MPI ends the job.
impl Team for World {
    fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    fn size(&self) -> usize {
        self.0.size() as usize
    }

    fn broadcast(&mut self, from: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
        let sender = self.0.process_at_rank(from.try_into().map_err(io::Error::other)?);
        let mut len = bytes.len() as u64;
        sender.broadcast_into(&mut len);
        bytes.resize(len as usize, 0);
        bytes.chunks_mut(LONGEST_MESSAGE).for_each(|part| sender.broadcast_into(part));
        Ok(())
    }

    fn sum_f32(&mut self, values: &mut [f32]) -> io::Result<()> {
        self.sum(values);
        Ok(())
    }

    fn sum_f64(&mut self, values: &mut [f64]) -> io::Result<()> {
        self.sum(values);
        Ok(())
    }
}
