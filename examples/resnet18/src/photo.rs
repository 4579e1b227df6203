//! An image as the network was trained to see it.

use std::path::Path;

use anyhow::Result;
use burn::prelude::*;
use convkit_harness::read_image;
use image::imageops::FilterType;

const SIDE: u32 = 224;
/// The part of the shorter side that is kept.
const CROP: f32 = 0.95;
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// Upright, cropped to the centre and normalised, as a batch of one.
pub fn read<B: Backend>(path: &Path, device: &B::Device) -> Result<Tensor<B, 4>> {
    let image = read_image(path)?;
    let kept = ((image.width().min(image.height()) as f32 * CROP) as u32).max(1);
    let centre =
        image.crop_imm((image.width() - kept) / 2, (image.height() - kept) / 2, kept, kept);
    let pixels = centre.resize_exact(SIDE, SIDE, FilterType::CatmullRom).into_rgb32f();
    let values = (0..3).flat_map(|channel| {
        pixels.pixels().map(move |pixel| (pixel[channel] - MEAN[channel]) / DEVIATION[channel])
    });
    Ok(Tensor::from_data(
        TensorData::new(values.collect(), [1, 3, SIDE as usize, SIDE as usize]),
        device,
    ))
}
