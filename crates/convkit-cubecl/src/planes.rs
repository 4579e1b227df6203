//! The grid of a kernel that treats every plane alike: a unit computes one result of a few planes,
//! which share the index arithmetic, and whose loads are all in flight together.

use cubecl::prelude::*;

use crate::argument::kernel_argument;
use crate::grid::UNITS;
use crate::tuning::Tuning;
use crate::wide_divisor::{WideDivisor, div_rem};

kernel_argument! {
    /// A *job* is one result of `per_job` planes.
    Planes as PlanesLaunch {
        count: u32,
        per_job: u32,
        /// Of one plane.
        results: WideDivisor,
        jobs: u32,
    }
}

impl Planes {
    /// Of `count` planes that have so many `results` each, where `job_units` share a job.
    pub(crate) fn new(count: usize, results: usize, job_units: usize, tuning: &Tuning) -> Self {
        let grids = count * results * job_units / (tuning.full_cubes * UNITS);
        let per_job = grids.clamp(1, tuning.unit_planes);
        Self {
            count: count as u32,
            per_job: per_job as u32,
            results: WideDivisor::new(results),
            jobs: (count.div_ceil(per_job) * results) as u32,
        }
    }
}

#[derive(CubeType, Clone, Copy)]
pub(crate) struct Job {
    pub first_plane: u32,
    /// None for a job past the last.
    pub planes: u32,
    /// Within a plane.
    pub result: u32,
}

#[cube]
pub(crate) fn job_of(planes: Planes, number: u32) -> Job {
    let (run, result) = div_rem(number.min(planes.jobs - 1), planes.results);
    let first_plane = run * planes.per_job;
    let count = planes.per_job.min(planes.count - first_plane);
    Job { first_plane, planes: select(number < planes.jobs, count, 0u32), result }
}

#[cube]
pub(crate) fn has_plane(job: Job, #[comptime] plane: usize) -> bool {
    comptime![plane as u32] < job.planes
}

/// Where one of the job's planes starts, in a tensor whose planes have `len` values. Those that the
/// job lacks repeat its first, so that they can be read without a test.
#[cube]
pub(crate) fn plane_start(job: Job, #[comptime] plane: usize, len: u32) -> u32 {
    (job.first_plane + select(has_plane(job, plane), comptime![plane as u32], 0u32)) * len
}

/// Stores the result of one of the job's planes, if it has that plane.
#[cube]
pub(crate) fn store_result<T: CubePrimitive>(
    results: &mut Array<T>,
    planes: Planes,
    job: Job,
    #[comptime] plane: usize,
    value: T,
) {
    if has_plane(job, plane) {
        results[(plane_start(job, plane, planes.results.value) + job.result) as usize] = value;
    }
}
