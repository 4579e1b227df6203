//! Runs passes on the recorder, and gathers what `scripts/gates` reads.

use std::collections::HashMap;

use anyhow::{Context as _, Result};
use convkit_cubecl::{Context, Plan};
use convkit_geometry::Op;
use convkit_geometry::operator::{Kind, Operand};
use cubecl::Runtime;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::KernelId;
use serde::Serialize;

use crate::passes::{Layer, Pass, Product};
use crate::recorder::{self, Recorder, Shader, Target};

/// What the products compute in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Precision {
    /// Exact f32.
    F32,
    /// f32 tensors, whose factors may be rounded to TF32.
    Tf32,
    /// IEEE half precision.
    F16,
    /// bfloat16.
    Bf16,
}

/// The calls of one target in one precision, and their shaders.
#[derive(Serialize)]
pub struct Report {
    /// In the order in which they were added.
    pub calls: Vec<Call>,
    /// Each distinct one.
    pub shaders: Vec<Shader>,
    #[serde(skip)]
    numbers: HashMap<KernelId, usize>,
    #[serde(skip)]
    target: Target,
    #[serde(skip)]
    context: Context,
}

/// One pass of one layer.
#[derive(Debug, Default, Serialize)]
#[allow(missing_docs, reason = "each is the pass's, the plan's or the log's figure of its name")]
pub struct Call {
    pub layer: String,
    pub pass: &'static str,
    pub operators: Vec<String>,
    pub product: Option<Product>,
    pub is_norm: bool,
    pub kernels: Vec<&'static str>,
    pub scratch_bytes: usize,
    pub packed_bytes: usize,
    pub launches: Vec<Launch>,
    pub allocations: Vec<u64>,
    pub uploads: usize,
    pub read_backs: usize,
}

/// One launch of a [`Call`].
#[derive(Debug, Serialize)]
pub struct Launch {
    /// Its place in [`Report::shaders`].
    pub shader: usize,
    /// Along each axis.
    pub cubes: [u32; 3],
    /// Including CubeCL's own.
    pub buffers: usize,
}

impl Report {
    /// Without any call.
    pub fn new(target: Target, precision: Precision) -> Self {
        let kind = match precision {
            Precision::F32 | Precision::Tf32 => FloatKind::F32,
            Precision::F16 => FloatKind::F16,
            Precision::Bf16 => FloatKind::BF16,
        };
        let mut context = Context::of::<Recorder>(&target, ElemType::Float(kind).into());
        context.allows_tf32 = precision == Precision::Tf32;
        Self { calls: Vec::new(), shaders: Vec::new(), numbers: HashMap::new(), target, context }
    }

    /// Records one pass of `layer`. Fails if it has no plan, or a shader does not compile.
    pub fn add(&mut self, layer: &Layer, pass: &Pass) -> Result<()> {
        let mut call = Call {
            layer: layer.name.clone(),
            pass: pass.name,
            product: pass.ops.iter().find_map(Product::of),
            is_norm: pass.is_norm(),
            ..Call::default()
        };
        for op in &pass.ops {
            self.run(op, &mut call).with_context(|| format!("{} {}", layer.name, pass.name))?;
        }
        self.calls.push(call);
        Ok(())
    }

    fn run(&mut self, op: &Op, call: &mut Call) -> Result<()> {
        let plan = Plan::new(op, &self.context)?;
        let client = <Recorder>::client(&self.target);
        let element_bytes = self.context.device.element.size();
        let inputs = op.inputs().map(|_, spec| {
            let buffer = |bytes: usize| client.empty(spec.len().max(1) * bytes);
            match spec.kind {
                Kind::Element => Operand::Float(buffer(element_bytes)),
                Kind::Wide => Operand::Float(buffer(size_of::<f32>())),
                Kind::Index => Operand::Index(buffer(size_of::<i32>())),
            }
        });
        // The inputs are not the call's own allocations.
        Recorder::take_log(self.target);
        plan.run::<Recorder>(&self.target, inputs)?;
        let log = Recorder::take_log(self.target);

        call.operators.push(op.to_string());
        call.kernels.push(plan.summary().kernel);
        call.scratch_bytes = call.scratch_bytes.max(plan.scratch_bytes());
        call.packed_bytes += plan.packed_bytes();
        call.allocations.extend(log.allocations);
        call.uploads += log.uploads;
        call.read_backs += log.read_backs;
        for launch in &log.launches {
            let shader = self.shader_number(launch).context(launch.kernel_path())?;
            let cubes = launch.cubes.context("the device supplies a launch's cubes")?;
            call.launches.push(Launch { shader, cubes, buffers: launch.buffers });
        }
        Ok(())
    }

    fn shader_number(&mut self, launch: &recorder::Launch) -> Result<usize> {
        let id = launch.shader_id();
        if !self.numbers.contains_key(&id) {
            self.shaders.push(launch.compile()?);
            self.numbers.insert(id.clone(), self.shaders.len() - 1);
        }
        Ok(self.numbers[&id])
    }
}
