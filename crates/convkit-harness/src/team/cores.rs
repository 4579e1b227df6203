//! Divides a machine's cores among the processes on it.

/// Gives the kernels this process's part of the cores, unless `RAYON_NUM_THREADS` says otherwise.
pub(super) fn share_cores(processes: usize) {
    if std::env::var_os("RAYON_NUM_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // If the pool is already running, it keeps its size, which only costs speed.
        let _ =
            rayon::ThreadPoolBuilder::new().num_threads(cores.div_ceil(processes)).build_global();
    }
}
