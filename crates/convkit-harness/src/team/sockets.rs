//! A team over TCP, for `--processes`. Every message passes through rank 0.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::ops::AddAssign;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use burn_convkit::parallel::Team;

use super::cores::share_cores;

/// For a process to start, or to finish a step. One that dies is noticed at once.
const PATIENCE: Duration = Duration::from_secs(600);
/// For a caller to say what it is.
const GREETING_PATIENCE: Duration = Duration::from_secs(5);
/// Tells a process that rank 0 started it, and so is already listening.
const STARTED_BY_LEADER: &str = "CONVKIT_STARTED_BY_LEADER";
const POLL: Duration = Duration::from_millis(20);
const GREETING_BYTES: usize = 64;

pub(super) struct Star {
    rank: usize,
    size: usize,
    /// In rank 0, one to each other rank in order. In the others, one to rank 0.
    links: Vec<Link>,
    _children: Children,
}

/// The connection to the process `rank`.
struct Link {
    rank: usize,
    stream: TcpStream,
}

/// The processes that rank 0 started. None outlives it.
struct Children(Vec<Child>);

impl Star {
    /// Waits for the others. Without a `rank`, this is rank 0 and starts them.
    pub(super) fn open(
        size: usize,
        rank: Option<usize>,
        given: Option<SocketAddr>,
    ) -> Result<Self> {
        let address = given.unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
        let mut children = Children(Vec::new());
        if let Some(rank @ 1..) = rank {
            let stream = follow(address, rank, size)
                .with_context(|| format!("cannot join process 0 at {address}"))?;
            return Ok(Self {
                rank,
                size,
                links: vec![Link { rank: 0, stream }],
                _children: children,
            });
        }
        let listener =
            TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        if rank.is_none() {
            children.start(size, listener.local_addr()?, given.is_some())?;
        }
        let streams = gather(&listener, size, &mut children)?;
        let links = (1..).zip(streams).map(|(rank, stream)| Link { rank, stream }).collect();
        Ok(Self { rank: 0, size, links, _children: children })
    }

    /// Adds in the order of the ranks, so that the sum has the same bits on every run.
    fn sum<T: Copy + AddAssign, const BYTES: usize>(
        &mut self,
        values: &mut [T],
        to_bytes: fn(T) -> [u8; BYTES],
        from_bytes: fn([u8; BYTES]) -> T,
    ) -> io::Result<()> {
        let encode =
            |values: &[T]| values.iter().flat_map(|&value| to_bytes(value)).collect::<Vec<u8>>();
        if self.rank == 0 {
            for link in &mut self.links {
                let terms = link.receive()?;
                for (sum, &term) in values.iter_mut().zip(terms.as_chunks().0) {
                    *sum += from_bytes(term);
                }
            }
            return self.broadcast(0, &mut encode(values));
        }
        self.links[0].send(&encode(values))?;
        let sums = self.links[0].receive()?;
        for (value, &sum) in values.iter_mut().zip(sums.as_chunks().0) {
            *value = from_bytes(sum);
        }
        Ok(())
    }
}

impl Team for Star {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn broadcast(&mut self, from: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
        let source = match self.rank {
            own if own == from => None,
            0 => Some(from),
            _ => Some(0),
        };
        if let Some(link) = self.links.iter_mut().find(|link| Some(link.rank) == source) {
            *bytes = link.receive()?;
        }
        let mut others = self.links.iter_mut().filter(|link| Some(link.rank) != source);
        others.try_for_each(|link| link.send(bytes))
    }

    fn sum_f32(&mut self, values: &mut [f32]) -> io::Result<()> {
        self.sum(values, f32::to_le_bytes, f32::from_le_bytes)
    }

    fn sum_f64(&mut self, values: &mut [f64]) -> io::Result<()> {
        self.sum(values, f64::to_le_bytes, f64::from_le_bytes)
    }
}

// A message is its length, and then its bytes.
impl Link {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let sent = self.stream.write_all(&(bytes.len() as u64).to_le_bytes());
        sent.and_then(|()| self.stream.write_all(bytes)).map_err(|cause| self.lost(cause))
    }

    fn receive(&mut self) -> io::Result<Vec<u8>> {
        read_message(&mut self.stream).map_err(|cause| self.lost(cause))
    }

    fn lost(&self, cause: io::Error) -> io::Error {
        let text = format!("process {} has stopped, or its connection is lost: {cause}", self.rank);
        io::Error::new(cause.kind(), text)
    }
}

fn read_message(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut len = [0; 8];
    stream.read_exact(&mut len)?;
    let len = u64::from_le_bytes(len);
    let mut bytes = Vec::new();
    let read = stream.take(len).read_to_end(&mut bytes)?;
    if read as u64 == len { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

fn follow(address: SocketAddr, rank: usize, size: usize) -> Result<TcpStream> {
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
    let (other, theirs) = greet(&mut leader, rank, size, PATIENCE)?;
    ensure!(other == 0, "process {other} answered instead");
    require_same_size(other, theirs, size)?;
    Ok(leader)
}

fn gather(listener: &TcpListener, size: usize, children: &mut Children) -> Result<Vec<TcpStream>> {
    let start = Instant::now();
    let mut streams = Vec::from_iter((1..size).map(|_| None));
    listener.set_nonblocking(true)?;
    while let Some(absent) = streams.iter().position(Option::is_none) {
        match listener.accept() {
            Ok((mut stream, from)) => {
                let Ok((rank, theirs)) = greet(&mut stream, 0, size, GREETING_PATIENCE) else {
                    eprintln!("ignoring {from}, which is not this program");
                    continue;
                };
                require_same_size(rank, theirs, size)?;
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

/// Swaps ranks and sizes of the team.
fn greet(
    stream: &mut TcpStream,
    rank: usize,
    size: usize,
    patience: Duration,
) -> Result<(usize, usize)> {
    stream.set_nonblocking(false)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.write_all(
        format!("{:GREETING_BYTES$.GREETING_BYTES$}", format!("{rank} of {size}")).as_bytes(),
    )?;
    let mut greeting = [0; GREETING_BYTES];
    stream.read_exact(&mut greeting)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let greeting = String::from_utf8_lossy(&greeting);
    let parsed = greeting
        .trim_end()
        .split_once(" of ")
        .and_then(|(rank, size)| Some((rank.parse().ok()?, size.parse().ok()?)));
    parsed.context("it is another program")
}

fn require_same_size(other: usize, theirs: usize, size: usize) -> Result<()> {
    ensure!(theirs == size, "process {other} has --processes {theirs}, but this one has {size}");
    Ok(())
}

impl Children {
    /// Runs this command again for each other rank, and shares out the cores.
    fn start(&mut self, size: usize, address: SocketAddr, has_address: bool) -> Result<()> {
        share_cores(size);
        let threads = rayon::current_num_threads();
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
