//! Joins the other processes, by whichever way they were started.

use std::net::SocketAddr;
use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use burn_convkit::parallel::Team;

/// Runs `job` with all processes that `mpiexec` started, or alone.
#[cfg(feature = "mpi")]
pub fn in_team(job: impl FnOnce(&mut dyn Team) -> Result<()>) -> Result<()> {
    burn_convkit::parallel::mpi::run(|world| {
        super::cores::share_cores(world.size_on_this_machine());
        job(world)
    })
}

/// Runs `job` alone, since this program was built without MPI.
#[cfg(not(feature = "mpi"))]
pub fn in_team(job: impl FnOnce(&mut dyn Team) -> Result<()>) -> Result<()> {
    // MPICH and Open MPI say how many they started.
    let sizes = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"].map(std::env::var);
    if sizes.iter().flatten().any(|size| size != "1") {
        eprintln!("warning: each process trains alone; build the program with `--features mpi`");
    }
    job(&mut burn_convkit::parallel::Alone)
}

/// The options that start several processes without MPI.
#[derive(clap::Args, Clone, Copy)]
pub struct ProcessOptions {
    /// Processes that share each batch, without MPI. Needs `--features collective`.
    #[arg(long, default_value = "1")]
    processes: NonZeroUsize,
    /// Which of them this is, if you start each yourself. Rank 0 listens, prints and writes --out.
    #[arg(long, requires = "address")]
    rank: Option<usize>,
    /// Where rank 0 listens, without encryption or a password. Default: a free port on loopback.
    #[arg(long, value_name = "IP:PORT")]
    address: Option<SocketAddr>,
}

impl ProcessOptions {
    /// Like [`in_team`], unless the options ask for several processes.
    pub fn in_team(self, job: impl FnOnce(&mut dyn Team) -> Result<()>) -> Result<()> {
        let size = self.processes.get();
        let rank = self.rank.unwrap_or(0);
        ensure!(
            rank < size,
            "--rank is {rank}, but with --processes {size} it must be less than {size}"
        );
        if size == 1 { in_team(job) } else { job(&mut *self.connect()?) }
    }

    #[cfg(feature = "collective")]
    fn connect(self) -> Result<Box<dyn Team>> {
        Ok(Box::new(super::sockets::Star::open(self.processes.get(), self.rank, self.address)?))
    }

    #[cfg(not(feature = "collective"))]
    fn connect(self) -> Result<Box<dyn Team>> {
        anyhow::bail!("--processes needs a program that was built with `--features collective`")
    }
}
