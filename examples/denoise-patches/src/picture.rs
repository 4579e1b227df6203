//! Images as tensors `[1, channels, height, width]` of values from 0 to 1.

use std::path::Path;

use anyhow::{Context, Result};
use burn::prelude::*;
use convkit_harness::read_image;
use fastrand::Rng;
use image::{DynamicImage, GrayImage, Rgb, RgbImage};

/// One channel for a grey image, otherwise three. Transparency is dropped.
pub fn read<B: Backend>(path: &Path, device: &B::Device) -> Result<Tensor<B, 4>> {
    Ok(tensor(&read_image(path)?, device))
}

/// Discs, some of them striped, on a gradient.
pub fn generate<B: Backend>(rng: &mut Rng, device: &B::Device) -> Tensor<B, 4> {
    let mut image =
        RgbImage::from_fn(256, 192, |x, y| Rgb([60 + x as u8 / 2, 90 + y as u8 / 2, 170]));
    for disc in 0..24 {
        let centre = [rng.u32(..256), rng.u32(..192)];
        let radius = rng.u32(8..36);
        let colour = [(); 3].map(|()| rng.u8(30..225));
        for (x, y, pixel) in image.enumerate_pixels_mut() {
            let inside =
                x.abs_diff(centre[0]).pow(2) + y.abs_diff(centre[1]).pow(2) < radius.pow(2);
            if inside && (disc % 4 > 0 || (x + y) % 8 < 4) {
                *pixel = Rgb(colour);
            }
        }
    }
    tensor(&image.into(), device)
}

fn tensor<B: Backend>(image: &DynamicImage, device: &B::Device) -> Tensor<B, 4> {
    let (values, channels) = match image.color().has_color() {
        true => (image.to_rgb32f().into_raw(), 3),
        false => (image.to_luma32f().into_raw(), 1),
    };
    let shape = [1, image.height() as usize, image.width() as usize, channels];
    Tensor::<B, 4>::from_data(TensorData::new(values, shape), device).permute([0, 3, 1, 2])
}

/// As a PNG holds it.
pub fn quantised<B: Backend>(image: Tensor<B, 4>) -> Tensor<B, 4> {
    (image.clamp(0.0, 1.0) * 255.0).round() / 255.0
}

pub fn png<B: Backend>(image: Tensor<B, 4>) -> Result<Vec<u8>> {
    let [_, channels, height, width] = image.dims();
    let bytes: Vec<u8> = image
        .permute([0, 2, 3, 1])
        .into_data()
        .iter::<f32>()
        .map(|value| (value * 255.0).round() as u8)
        .collect();
    let width = width as u32;
    let height = height as u32;
    let image = match channels {
        1 => GrayImage::from_raw(width, height, bytes).map(DynamicImage::from),
        _ => RgbImage::from_raw(width, height, bytes).map(DynamicImage::from),
    };
    convkit_harness::png(image.context("an image needs one channel or three")?)
}

/// In decibels, and at most 100.
pub fn psnr<B: Backend>(image: Tensor<B, 4>, clean: Tensor<B, 4>) -> f64 {
    -10.0 * (image - clean).square().mean().into_scalar().elem::<f64>().max(1e-10).log10()
}
