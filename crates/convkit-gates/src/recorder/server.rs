//! The recorder's side of a CubeCL client.

use std::sync::{Arc, Mutex, MutexGuard};

use cubecl::backtrace::BackTrace;
use cubecl::bytes::Bytes;
use cubecl::device::{Device, DeviceId, DeviceService, ServerUtilitiesHandle};
use cubecl::future::DynFut;
use cubecl::profile::ProfileDuration;
use cubecl::server::{
    Binding, ComputeServer, CopyDescriptor, CubeCount, ExecutionMode, KernelArguments,
    ProfileError, ProfilingToken, ServerCommunication, ServerError, ServerUtilities,
};
use cubecl::stream_id::StreamId;
use cubecl::{CubeTask, MemoryAllocationMode, MemoryUsage};
use cubecl_runtime::allocator::PitchedMemoryLayoutPolicy;
use cubecl_runtime::logging::ServerLogger;
use cubecl_runtime::memory_management::ManagedMemoryHandle;
use cubecl_runtime::storage::{BytesResource, BytesStorage, ManagedResource};
use cubecl_runtime::timestamp_profiler::TimestampProfiler;

use super::log::{Launch, Log};
use super::target::Target;

/// Adds each request to the log, which its clients share.
#[derive(Debug)]
pub struct Server {
    target: Target,
    utilities: Arc<ServerUtilities<Self>>,
    /// Burn's autotune times its candidates.
    profiler: TimestampProfiler,
}

impl Server {
    fn log(&self) -> MutexGuard<'_, Log> {
        self.utilities.info.lock().expect("nothing panics while it holds the log")
    }
}

fn has_no_memory() -> ServerError {
    let reason = "the recorder has no memory".to_owned();
    ServerError::Generic { reason, backtrace: BackTrace::capture() }
}

impl DeviceService for Server {
    fn init(id: DeviceId) -> Self {
        let target = Target::from_id(id);
        let properties = target.properties();
        // As on CUDA, so that Burn's tensors have pitched rows.
        let layout = PitchedMemoryLayoutPolicy::new(properties.memory.alignment as usize);
        let utilities = ServerUtilities::new(properties, Arc::default(), Mutex::default(), layout);
        Self { target, utilities: Arc::new(utilities), profiler: TimestampProfiler::default() }
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        self.utilities.clone()
    }
}

impl ServerCommunication for Server {
    const SERVER_COMM_ENABLED: bool = false;
}

impl ComputeServer for Server {
    type Kernel = Box<dyn CubeTask<Target>>;
    type Info = Mutex<Log>;
    type MemoryLayoutPolicy = PitchedMemoryLayoutPolicy;
    type Storage = BytesStorage;

    fn initialize_memory(&mut self, _: ManagedMemoryHandle, size: u64, _: StreamId) {
        self.log().allocations.push(size);
    }

    fn write(&mut self, writes: Vec<(CopyDescriptor, Bytes)>, _: StreamId) {
        self.log().uploads += writes.len();
    }

    /// Every value reads as zero.
    fn read(
        &mut self,
        reads: Vec<CopyDescriptor>,
        _: StreamId,
    ) -> DynFut<Result<Vec<Bytes>, ServerError>> {
        self.log().read_backs += reads.len();
        let zeros = |read: CopyDescriptor| {
            Bytes::from_bytes_vec(vec![0; read.shape.num_elements() * read.elem_size])
        };
        Box::pin(async move { Ok(reads.into_iter().map(zeros).collect()) })
    }

    #[allow(unsafe_code, reason = "the trait declares it so; it runs no kernel")]
    unsafe fn launch(
        &mut self,
        kernel: Self::Kernel,
        count: CubeCount,
        arguments: KernelArguments,
        mode: ExecutionMode,
        _: StreamId,
    ) {
        let cubes = match count {
            CubeCount::Static(x, y, z) => Some([x, y, z]),
            CubeCount::Dynamic(_) => None,
        };
        let buffers = arguments.buffers.len() + usize::from(!arguments.info.data.is_empty());
        self.log().launches.push(Launch { target: self.target, kernel, mode, cubes, buffers });
    }

    fn logger(&self) -> Arc<ServerLogger> {
        self.utilities.logger.clone()
    }

    fn utilities(&self) -> Arc<ServerUtilities<Self>> {
        self.utilities.clone()
    }

    fn sync(&mut self, _: StreamId) -> DynFut<Result<(), ServerError>> {
        Box::pin(async { Ok(()) })
    }

    fn flush(&mut self, _: StreamId) -> Result<(), ServerError> {
        Ok(())
    }

    fn memory_cleanup(&mut self, _: StreamId) {}

    fn allocation_mode(&mut self, _: MemoryAllocationMode, _: StreamId) {}

    fn get_resource(
        &mut self,
        _: Binding,
        _: StreamId,
    ) -> Result<ManagedResource<BytesResource>, ServerError> {
        Err(has_no_memory())
    }

    fn memory_usage(&mut self, _: StreamId) -> Result<MemoryUsage, ServerError> {
        Err(has_no_memory())
    }

    fn start_profile(&mut self, _: StreamId) -> Result<ProfilingToken, ServerError> {
        Ok(self.profiler.start())
    }

    fn end_profile(
        &mut self,
        _: StreamId,
        token: ProfilingToken,
    ) -> Result<ProfileDuration, ProfileError> {
        self.profiler.stop(token)
    }
}
