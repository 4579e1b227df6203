//! Scans as the network takes them.

use anyhow::Result;
use burn::prelude::*;
use ndarray::{Array3, Array4, ArrayView3, s};

use crate::resample;
use crate::spacing::{Spacing, resampled_size};
use crate::window::SIZE_UNIT;

/// A class for each voxel; 0 is the background.
pub type Labels = Array3<u8>;

pub struct Scan {
    /// `[channel, x, y, z]`. Over the whole scan, each channel has mean 0 and deviation 1.
    pub values: Array4<f32>,
    /// Nothing if it is not known.
    pub spacing: Option<Spacing>,
}

pub struct Labelled {
    pub scan: Scan,
    pub labels: Labels,
}

impl Scan {
    pub fn new(mut values: Array4<f64>, spacing: Option<Spacing>) -> Self {
        for mut channel in values.outer_iter_mut() {
            let mean = channel.mean().unwrap_or(0.0);
            let deviation = channel.std(1.0);
            channel.mapv_inplace(
                |value| if deviation > 0.0 { (value - mean) / deviation } else { 0.0 },
            );
        }
        Self { values: values.mapv(|value| value as f32), spacing }
    }

    pub fn channels(&self) -> usize {
        self.values.dim().0
    }

    pub fn size(&self) -> [usize; 3] {
        self.first_channel().dim().into()
    }

    pub fn first_channel(&self) -> ArrayView3<'_, f32> {
        self.values.slice(s![0, .., .., ..])
    }

    pub fn resampled(self, spacing: Option<Spacing>) -> Result<Self> {
        let size = resampled_size(self.size(), self.spacing, spacing)?;
        Ok(Self { values: resample::intensities(self.values, size), spacing })
    }

    /// A batch of one.
    pub fn into_tensor<B: Backend>(self, device: &B::Device) -> Tensor<B, 5> {
        padded_tensor(&self.values, [0.0].repeat(self.channels()), device)
    }
}

impl Labelled {
    pub fn resampled(self, spacing: Option<Spacing>) -> Result<Self> {
        let scan = self.scan.resampled(spacing)?;
        Ok(Self { labels: resample::labels(self.labels, scan.size()), scan })
    }

    /// The scan, and its labels as `[1, classes, ..]` with the padding as background.
    pub fn into_tensors<B: Backend>(self, classes: usize, device: &B::Device) -> [Tensor<B, 5>; 2] {
        let [x, y, z] = self.scan.size();
        let is_class = |(class, x, y, z)| f32::from(usize::from(self.labels[[x, y, z]]) == class);
        let padding = (0..classes).map(|class| f32::from(class == 0)).collect();
        let one_hot =
            padded_tensor(&Array4::from_shape_fn((classes, x, y, z), is_class), padding, device);
        [self.scan.into_tensor(device), one_hot]
    }
}

/// The voxels of each class, up to 255.
pub fn class_counts(labels: &Labels) -> [usize; 256] {
    let mut counts = [0; 256];
    labels.for_each(|&class| counts[usize::from(class)] += 1);
    counts
}

/// Lengthens each axis at its end, with one `padding` value for each channel.
fn padded_tensor<B: Backend>(
    values: &Array4<f32>,
    padding: Vec<f32>,
    device: &B::Device,
) -> Tensor<B, 5> {
    let (channels, x, y, z) = values.dim();
    let [padded_x, padded_y, padded_z] = [x, y, z].map(|len| len.next_multiple_of(SIZE_UNIT));
    let mut padded =
        Array4::from_shape_fn((channels, padded_x, padded_y, padded_z), |(channel, ..)| {
            padding[channel]
        });
    padded.slice_mut(s![.., ..x, ..y, ..z]).assign(values);
    let shape = [1, channels, padded_x, padded_y, padded_z];
    Tensor::from_data(TensorData::new(padded.into_raw_vec_and_offset().0, shape), device)
}
