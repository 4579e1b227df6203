//! The plan of any operator, and the entry point of the kernels.

use convkit_geometry::Op;
use convkit_geometry::operator::{Kind, Operand, Operands};
use convkit_geometry::plan::Summary;
use cubecl::ir::StorageType;
use cubecl::prelude::Runtime;
use cubecl::server::Handle;

use crate::allocation::{Allocation, Purpose, bytes_for};
use crate::context::{Context, Device};
use crate::error::{ShortBuffer, Unsupported};
use crate::gpu::{Buffer, Gpu};
use crate::kernels::AnyKernel;
use crate::map_streams::{note_reader, on_last_reader};
use crate::types::storage_type;
use crate::zeros::fill_with_zeros;

/// How an operator will be computed. Making one needs no device and allocates no buffer.
#[derive(Clone, Debug)]
pub struct Plan {
    op: Op,
    element: StorageType,
    /// Nothing if the operator gives zeros.
    kernel: Option<AnyKernel>,
    allocations: Vec<Allocation>,
}

impl Plan {
    /// Plans `op`. One that gives zeros needs no kernel, whichever is forced.
    ///
    /// # Errors
    ///
    /// If the device lacks the type or a large enough buffer, or the forced kernel does not suit.
    pub fn new(op: &Op, context: &Context) -> Result<Self, Unsupported> {
        let device = &context.device;
        check_operands(op, device)?;
        let kernel = (!op.gives_zeros()).then(|| AnyKernel::plan(op, context));
        let allocations = kernel.as_ref().map_or(Vec::new(), |kernel| kernel.allocations(device));
        for allocation in &allocations {
            device.check_len(allocation.len, allocation.element)?;
        }
        let plan = Self { op: op.clone(), element: device.element, kernel, allocations };
        context.forced.map_or(Ok(()), |forced| plan.check_is(forced))?;
        Ok(plan)
    }

    /// Its name.
    pub fn summary(&self) -> Summary {
        on_cubecl(self.kernel.as_ref().map_or(Summary::ZEROS, AnyKernel::name))
    }

    /// The most memory that it holds at one time, beyond operands, kernel maps and packed weights.
    pub fn scratch_bytes(&self) -> usize {
        bytes_for(Purpose::Scratch, &self.allocations)
    }

    /// The memory of its reordered or transformed copy of a weight.
    pub fn packed_bytes(&self) -> usize {
        bytes_for(Purpose::PackedWeight, &self.allocations)
    }

    /// Puts its kernel map on `device`, from any thread. Otherwise [`Self::run`] does, when it first needs it.
    pub fn upload_maps<R: Runtime>(&self, device: &R::Device) {
        if let Some(kernel) = &self.kernel {
            let gpu = Gpu::<R>::new(device, self.element);
            on_last_reader(&gpu, || kernel.upload_maps(&gpu));
        }
    }

    /// The outputs, from dense inputs on `device`.
    ///
    /// # Errors
    ///
    /// If an input's buffer is shorter than its shape.
    ///
    /// # Panics
    ///
    /// If an input is missing, or holds floats in the place of indices or the reverse.
    pub fn run<R: Runtime>(
        &self,
        device: &R::Device,
        inputs: Operands<Handle, Handle>,
    ) -> Result<Operands<Handle, Handle>, ShortBuffer> {
        let gpu = Gpu::<R>::new(device, self.element);
        let inputs = self.input_buffers(&gpu, inputs)?;
        let outputs = self.op.outputs().map(|_, spec| operand(spec.kind, gpu.output(&spec)));
        self.summary().report(&self.op);
        if bytes_for(Purpose::KernelMap, &self.allocations) > 0 {
            note_reader(&gpu);
        }
        match &self.kernel {
            Some(kernel) => kernel.launch(&gpu, inputs, outputs.clone()),
            None => {
                for output in outputs.values() {
                    fill_with_zeros(&gpu, output.as_ref().into_inner());
                }
            }
        }
        Ok(outputs.map(|_, output| output.map(Buffer::into_handle, Buffer::into_handle)))
    }

    fn input_buffers<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        mut handles: Operands<Handle, Handle>,
    ) -> Result<Operands<Buffer, Buffer>, ShortBuffer> {
        let mut buffers = Vec::new();
        for (name, spec) in self.op.inputs() {
            let handle = handles.take(name).and_then(|handle| of_kind(spec.kind, handle));
            let handle = handle
                .unwrap_or_else(|| panic!("{} needs its {name}, of kind {:?}", self.op, spec.kind));
            buffers.push((name, operand(spec.kind, gpu.input(name, &spec, handle)?)));
        }
        Ok(buffers.into_iter().collect())
    }

    fn check_is(&self, forced: &'static str) -> Result<(), Unsupported> {
        if self.kernel.is_none() || self.summary().kernel == forced {
            return Ok(());
        }
        Err(Unsupported::Forced { kernel: forced, operator: self.op.name() })
    }
}

fn check_operands(op: &Op, device: &Device) -> Result<(), Unsupported> {
    if !device.has_element {
        return Err(Unsupported::Type(device.element));
    }
    let mut specs: Vec<_> = op.inputs().into_iter().chain(op.outputs()).collect();
    // The largest is the one that the caller has to shrink most.
    specs.sort_by_key(|(_, spec)| std::cmp::Reverse(spec.len()));
    for (_, spec) in specs {
        device.check_len(spec.len(), storage_type(spec.kind, device.element))?;
    }
    Ok(())
}

fn on_cubecl(kernel: &'static str) -> Summary {
    Summary { kernel, processor: "CubeCL" }
}

fn operand<T>(kind: Kind, value: T) -> Operand<T, T> {
    match kind {
        Kind::Element | Kind::Wide => Operand::Float(value),
        Kind::Index => Operand::Index(value),
    }
}

fn of_kind<T>(kind: Kind, operand: Operand<T, T>) -> Option<T> {
    match kind {
        Kind::Element | Kind::Wide => operand.float(),
        Kind::Index => operand.index(),
    }
}
