//! A picture of the results.

use convkit_harness::class_colour;
use image::{Rgb, RgbImage};

use crate::cloud::Cloud;

const GAP: u32 = 8;
const PANEL: f64 = 600.0;

/// Truth and prediction from above, side by side. `palette` orders the classes' colours.
pub fn from_above(cloud: &Cloud, predicted: &[u8], palette: &[u8]) -> RgbImage {
    let offsets = cloud.offsets();
    let [width, depth, height] =
        [0, 1, 2].map(|axis| offsets.iter().map(|offset| offset[axis]).fold(1e-3, f64::max));
    let scale = PANEL / width.max(depth);
    // Dots that about cover the ground between neighbouring points.
    let dot = (2.0 * scale * (width * depth / offsets.len() as f64).sqrt()).clamp(1.0, 12.0) as u32;
    let (columns, rows) = ((width * scale) as u32 + dot, (depth * scale) as u32 + dot);
    let mut picture = RgbImage::from_pixel(2 * columns + GAP, rows, Rgb([255; 3]));

    let mut upwards: Vec<usize> = (0..offsets.len()).collect();
    upwards.sort_by(|&a, &b| offsets[a][2].total_cmp(&offsets[b][2]));
    for point in upwards {
        let [x, y, z] = offsets[point];
        for (left, class) in
            [(0, cloud.points[point].classification.into()), (columns + GAP, predicted[point])]
        {
            let colour =
                palette.iter().position(|&known| known == class).map_or([128; 3], class_colour);
            let shaded =
                Rgb(colour.map(|value| (f64::from(value) * (0.65 + 0.35 * z / height)) as u8));
            for pixel in 0..dot * dot {
                picture.put_pixel(
                    left + (x * scale) as u32 + pixel % dot,
                    ((depth - y) * scale) as u32 + pixel / dot,
                    shaded,
                );
            }
        }
    }
    picture
}
