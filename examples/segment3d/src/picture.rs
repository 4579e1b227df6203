//! A picture of the results.

use convkit_harness::class_colour;
use image::{Rgb, RgbImage};
use ndarray::Axis;

use crate::scan::{Labelled, Labels};

const ROWS: usize = 4;
const PANEL_WIDTH: usize = 240;
const GAP: usize = 4;

/// Scan, truth and prediction side by side, for the first few scans, at the slice with most labels.
pub fn slices(examples: &[Labelled], predictions: &[Labels]) -> RgbImage {
    let shown = &examples[..examples.len().min(ROWS)];
    let largest =
        |axis: usize| shown.iter().map(|example| example.scan.size()[axis]).max().unwrap_or(1);
    let zoom = (PANEL_WIDTH / largest(1)).max(1);
    let width = largest(1) * zoom + GAP;
    let height = largest(2) * zoom + GAP;
    let mut picture = RgbImage::new((3 * width - GAP) as u32, (shown.len() * height - GAP) as u32);

    for (row, (example, predicted)) in shown.iter().zip(predictions).enumerate() {
        let labelled = |x: &usize| {
            example.labels.index_axis(Axis(0), *x).iter().filter(|&&class| class > 0).count()
        };
        let x = (0..example.scan.size()[0]).max_by_key(labelled).unwrap_or(0);
        for (column, labels) in
            [None, Some(&example.labels), Some(predicted)].into_iter().enumerate()
        {
            for ((y, z), &value) in
                example.scan.first_channel().index_axis(Axis(0), x).indexed_iter()
            {
                let colour = colour(value, labels.map_or(0, |labels| labels[[x, y, z]]));
                let left = column * width + y * zoom;
                let top = row * height + (example.scan.size()[2] - 1 - z) * zoom;
                for pixel in 0..zoom * zoom {
                    picture.put_pixel(
                        (left + pixel % zoom) as u32,
                        (top + pixel / zoom) as u32,
                        colour,
                    );
                }
            }
        }
    }
    picture
}

fn colour(value: f32, class: u8) -> Rgb<u8> {
    let grey = (128.0 + 50.0 * value).clamp(0.0, 255.0);
    let tint =
        class.checked_sub(1).map_or([grey; 3], |class| class_colour(class.into()).map(f32::from));
    Rgb(tint.map(|tint| (0.4 * grey + 0.6 * tint) as u8))
}
