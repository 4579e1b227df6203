//! One case file.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::Activation;
use convkit_reference::relative_error;
use convkit_workloads::activation_named;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;

use crate::precision::Precision;

pub(crate) struct Case<B: Backend> {
    options: serde_json::Value,
    tensors: HashMap<String, TensorData>,
    device: B::Device,
    dtype: DType,
    precision: Precision,
}

impl<B: Backend> Case<B> {
    pub(crate) fn read(path: &Path, device: &B::Device, precision: Precision) -> Result<Self> {
        let bytes = std::fs::read(path)?;
        let (_, header) = SafeTensors::read_metadata(&bytes)?;
        let options = header
            .metadata()
            .as_ref()
            .and_then(|metadata| metadata.get("case"))
            .context("no `case` metadata")?;
        let mut tensors = HashMap::new();
        for (name, view) in SafeTensors::deserialize(&bytes)?.tensors() {
            let bytes = view.data();
            let shape = view.shape().to_vec();
            let data = match view.dtype() {
                Dtype::F32 => TensorData::new(
                    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
                    shape,
                ),
                Dtype::F64 => TensorData::new(
                    bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect(),
                    shape,
                ),
                Dtype::I32 => TensorData::new(
                    bytes.as_chunks().0.iter().copied().map(i32::from_le_bytes).collect(),
                    shape,
                ),
                other => bail!("{name} has the unexpected type {other}"),
            };
            tensors.insert(name, data);
        }
        let options: serde_json::Value = serde_json::from_str(options)?;
        // A maximum is one of the given values, which are saved in f32 even if PyTorch had more digits.
        if options["op"] == "max_pool"
            && let Some(output) = tensors.get_mut("output")
        {
            *output = output.clone().convert::<f32>();
        }
        Ok(Self { options, tensors, device: device.clone(), dtype: precision.dtype(), precision })
    }

    // On Burn 0.22: pub(crate) fn device(&self) -> &Device { &self.device }

    pub(crate) fn op(&self) -> &str {
        self.options["op"].as_str().unwrap_or_default()
    }

    pub(crate) fn option<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        T::deserialize(&self.options[name]).with_context(|| format!("option {name}"))
    }

    pub(crate) fn per_axis<T: DeserializeOwned, const N: usize>(
        &self,
        name: &str,
    ) -> Result<[T; N]> {
        self.option::<Vec<T>>(name)?
            .try_into()
            .map_err(|_| anyhow!("option {name} must have {N} entries"))
    }

    pub(crate) fn activation(&self) -> Result<Activation> {
        activation_named(self.option::<Option<String>>("activation")?.as_deref())
    }

    pub(crate) fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(&self.data(name)?.shape)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    fn data(&self, name: &str) -> Result<&TensorData> {
        self.tensors.get(name).with_context(|| format!("no tensor {name}"))
    }

    /// A given tensor, in the type under test.
    pub(crate) fn given<const D: usize>(&self, name: &str) -> Result<Tensor<B, D>> {
        Ok(Tensor::from_data(self.data(name)?.clone(), (&self.device, self.dtype)))
    }

    /// As [`Self::given`], if the case has it.
    pub(crate) fn optional<const D: usize>(&self, name: &str) -> Result<Option<Tensor<B, D>>> {
        self.has(name).then(|| self.given(name)).transpose()
    }

    pub(crate) fn integers(&self, name: &str) -> Result<Vec<i32>> {
        Ok(self.data(name)?.iter().collect())
    }

    /// These rows of a given matrix.
    pub(crate) fn given_rows(&self, name: &str, rows: &[usize]) -> Result<Tensor<B, 2>> {
        Ok(Tensor::from_data(select_rows(self.data(name)?, rows), (&self.device, self.dtype)))
    }

    /// As [`Self::expect`], for `got` with its rows taken in this order.
    pub(crate) fn expect_rows(
        &self,
        name: &str,
        got: Tensor<B, 2>,
        rows: &[usize],
        f32_tolerance: f64,
    ) -> Result<()> {
        ensure!(
            got.dims()[0] == rows.len(),
            "{name} has {} rows, not {}",
            got.dims()[0],
            rows.len()
        );
        let options = (&self.device, got.dtype());
        let ordered = if rows.is_empty() {
            got
        } else {
            Tensor::from_data(select_rows(&got.into_data(), rows), options)
        };
        self.expect(name, Some(ordered), f32_tolerance)
    }

    /// `f32_tolerance` applies in exact f32.
    pub(crate) fn expect<const D: usize>(
        &self,
        name: &str,
        got: Option<Tensor<B, D>>,
        f32_tolerance: f64,
    ) -> Result<()> {
        let got = got.with_context(|| format!("{name} was not computed"))?;
        let want = self.data(name)?;
        ensure!(got.dtype() == self.dtype, "{name} is {:?}, not {:?}", got.dtype(), self.dtype);
        ensure!(
            got.dims()[..] == want.shape[..],
            "{name} has shape {:?}, not {:?}",
            got.dims(),
            want.shape
        );
        B::sync(&self.device).map_err(|error| anyhow!("the device failed: {error}"))?;
        if want.num_elements() == 0 {
            return Ok(());
        }
        let [got, want] =
            [&got.into_data(), want].map(|data| data.iter::<f64>().collect::<Vec<_>>());
        let error = relative_error(&got, &want);
        let tolerance = self.precision.tolerance(f32_tolerance);
        ensure!(
            error <= tolerance,
            "{name} is off by {error:.1e} of its largest value; {tolerance:e} is allowed"
        );
        Ok(())
    }
}

fn select_rows(matrix: &TensorData, rows: &[usize]) -> TensorData {
    let values = matrix.iter::<f64>().collect::<Vec<_>>();
    let width = matrix.shape[1];
    TensorData::new(
        rows.iter().flat_map(|row| &values[row * width..][..width]).copied().collect(),
        [rows.len(), width],
    )
}
