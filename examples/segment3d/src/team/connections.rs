//! Carries each process's gradient to rank 0, which adds them up and sends the sum back.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::TeamOptions;

/// For a process to start, or to finish a step. One that dies is noticed at once.
const PATIENCE: Duration = Duration::from_secs(600);
/// For a caller to say what it is.
const GREETING_PATIENCE: Duration = Duration::from_secs(5);
/// Tells a process that rank 0 started it, and so is already listening.
const STARTED_BY_LEADER: &str = "SEGMENT3D_STARTED_BY_LEADER";
const POLL: Duration = Duration::from_millis(20);
const GREETING_BYTES: usize = 256;

pub enum Connections {
    /// Rank 0, with the stream of each other rank in order.
    Leader {
        streams: Vec<TcpStream>,
        _children: Children,
    },
    Follower(TcpStream),
}

/// The processes that rank 0 started. None outlives it.
pub struct Children(Vec<Child>);

impl Connections {
    pub fn open(options: &TeamOptions, recipe: &str) -> Result<Self> {
        let size = options.processes.get();
        let address = options.address.unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
        let recipe = format!("{size} processes, {recipe}");
        if let Some(rank @ 1..) = options.rank {
            return follow(address, rank, &recipe)
                .with_context(|| format!("cannot join process 0 at {address}"));
        }
        let listener =
            TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        let mut children = Children(Vec::new());
        if options.rank.is_none() {
            children.start(size, listener.local_addr()?, options.address.is_some())?;
        }
        let streams = gather(&listener, size, &recipe, &mut children)?;
        Ok(Self::Leader { streams, _children: children })
    }

    pub fn sum(&mut self, own: Vec<f32>) -> Result<Vec<f32>> {
        match self {
            Self::Leader { streams, .. } => sum_for_all(streams, own),
            Self::Follower(leader) => send(leader, &own)
                .and_then(|()| receive(leader, own.len()))
                .with_context(|| stopped(0)),
        }
    }
}

/// Adds in the order of the ranks, so that the sum has the same bits on every run.
fn sum_for_all(followers: &mut [TcpStream], own: Vec<f32>) -> Result<Vec<f32>> {
    let mut sums = own;
    for (rank, stream) in (1..).zip(&mut *followers) {
        let terms = receive(stream, sums.len()).with_context(|| stopped(rank))?;
        for (sum, term) in sums.iter_mut().zip(terms) {
            *sum += term;
        }
    }
    for (rank, stream) in (1..).zip(followers) {
        send(stream, &sums).with_context(|| stopped(rank))?;
    }
    Ok(sums)
}

fn stopped(rank: usize) -> String {
    format!("process {rank} has stopped, or its connection is lost")
}

fn follow(address: SocketAddr, rank: usize, recipe: &str) -> Result<Connections> {
    let start = Instant::now();
    let may_be_early = std::env::var_os(STARTED_BY_LEADER).is_none();
    let mut leader = loop {
        match TcpStream::connect(address) {
            Err(error)
                if error.kind() == ErrorKind::ConnectionRefused
                    && may_be_early
                    && start.elapsed() < PATIENCE =>
            {
                std::thread::sleep(POLL)
            }
            connected => break connected?,
        }
    };
    let (other, theirs) = greet(&mut leader, rank, recipe, PATIENCE)?;
    ensure!(other == 0, "process {other} answered instead");
    require_same(other, &theirs, recipe)?;
    Ok(Connections::Follower(leader))
}

fn gather(
    listener: &TcpListener,
    size: usize,
    recipe: &str,
    children: &mut Children,
) -> Result<Vec<TcpStream>> {
    let start = Instant::now();
    let mut streams = Vec::from_iter((1..size).map(|_| None));
    listener.set_nonblocking(true)?;
    while let Some(absent) = streams.iter().position(Option::is_none) {
        match listener.accept() {
            Ok((mut stream, from)) => {
                let Ok((rank, theirs)) = greet(&mut stream, 0, recipe, GREETING_PATIENCE) else {
                    eprintln!("ignoring {from}, which is not this program");
                    continue;
                };
                require_same(rank, &theirs, recipe)?;
                match streams.get_mut(rank.wrapping_sub(1)) {
                    Some(slot @ None) => *slot = Some(stream),
                    _ => bail!("{from} has rank {rank}, which is taken"),
                }
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                children.require_running()?;
                ensure!(start.elapsed() < PATIENCE, "process {} has not joined", absent + 1);
                std::thread::sleep(POLL);
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(streams.into_iter().flatten().collect())
}

/// Swaps ranks and recipes.
fn greet(
    stream: &mut TcpStream,
    rank: usize,
    recipe: &str,
    patience: Duration,
) -> Result<(usize, String)> {
    stream.set_nonblocking(false)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.write_all(
        format!("{:GREETING_BYTES$.GREETING_BYTES$}", format!("{rank} {recipe}")).as_bytes(),
    )?;
    let mut greeting = [0; GREETING_BYTES];
    stream.read_exact(&mut greeting)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let greeting = String::from_utf8_lossy(&greeting);
    let parsed = greeting
        .trim_end()
        .split_once(' ')
        .and_then(|(rank, recipe)| Some((rank.parse().ok()?, recipe.to_owned())));
    parsed.context("it is another program")
}

fn require_same(other: usize, theirs: &str, recipe: &str) -> Result<()> {
    ensure!(theirs == recipe, "process {other} has {theirs}, but this one has {recipe}");
    Ok(())
}

fn send(stream: &mut TcpStream, values: &[f32]) -> io::Result<()> {
    stream.write_all(&values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
}

fn receive(stream: &mut TcpStream, len: usize) -> io::Result<Vec<f32>> {
    let mut values = vec![[0; 4]; len];
    stream.read_exact(values.as_flattened_mut())?;
    Ok(values.into_iter().map(f32::from_le_bytes).collect())
}

impl Children {
    /// Runs this command again for each other rank, and shares out the cores.
    fn start(&mut self, size: usize, address: SocketAddr, has_address: bool) -> Result<()> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let chosen =
            std::env::var("RAYON_NUM_THREADS").ok().and_then(|threads| threads.parse().ok());
        let threads = chosen.unwrap_or(cores.div_ceil(size));
        // If the pool is already running, it keeps its size, which only costs speed.
        let _ = rayon::ThreadPoolBuilder::new().num_threads(threads).build_global();
        for rank in 1..size {
            let mut command = Command::new(std::env::current_exe()?);
            command
                .args(std::env::args_os().skip(1))
                .arg(format!("--rank={rank}"))
                .env(STARTED_BY_LEADER, "1")
                .env("RAYON_NUM_THREADS", threads.to_string());
            if !has_address {
                command.arg(format!("--address={address}"));
            }
            self.0.push(command.spawn().with_context(|| format!("cannot start process {rank}"))?);
        }
        Ok(())
    }

    fn require_running(&mut self) -> Result<()> {
        for (rank, child) in (1..).zip(&mut self.0) {
            if let Some(status) = child.try_wait()? {
                bail!("process {rank} has stopped ({status})");
            }
        }
        Ok(())
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        for child in &mut self.0 {
            // Both fail only if it is already gone.
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
