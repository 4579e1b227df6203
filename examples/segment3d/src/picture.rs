//! A picture of the results.

use convkit_harness::class_colour;
use image::{Rgb, RgbImage};
use ndarray::{Array2, Axis};

use crate::scan::{Labelled, Labels};

const ROWS: usize = 4;
const PANEL_WIDTH: usize = 240;
const GAP: usize = 4;

/// Scan, truth and prediction side by side, for the first few scans.
#[derive(Default)]
pub struct Picture(Vec<Row>);

/// The first channel of a scan at one `x`.
pub struct Slice {
    x: usize,
    values: Array2<f32>,
}

struct Row {
    values: Array2<f32>,
    /// For each panel: none, the true ones and the predicted ones.
    labels: [Array2<u8>; 3],
}

impl Picture {
    /// The slice with most labels.
    pub fn slice_of(example: &Labelled) -> Slice {
        let labelled = |x: &usize| {
            example.labels.index_axis(Axis(0), *x).iter().filter(|&&class| class > 0).count()
        };
        let x = (0..example.scan.size()[0]).max_by_key(labelled).unwrap_or(0);
        Slice { x, values: example.scan.first_channel().index_axis(Axis(0), x).to_owned() }
    }

    pub fn add(&mut self, Slice { x, values }: Slice, truth: &Labels, predicted: &Labels) {
        if self.0.len() < ROWS {
            let [truth, predicted] =
                [truth, predicted].map(|labels| labels.index_axis(Axis(0), x).to_owned());
            self.0.push(Row { labels: [Array2::zeros(values.dim()), truth, predicted], values });
        }
    }

    pub fn draw(&self) -> RgbImage {
        let largest =
            |axis: usize| self.0.iter().map(|row| row.values.shape()[axis]).max().unwrap_or(1);
        let zoom = (PANEL_WIDTH / largest(0)).max(1);
        let width = largest(0) * zoom + GAP;
        let height = largest(1) * zoom + GAP;
        let mut picture =
            RgbImage::new((3 * width - GAP) as u32, (self.0.len() * height - GAP) as u32);

        for (row, Row { values, labels }) in self.0.iter().enumerate() {
            for (column, labels) in labels.iter().enumerate() {
                for ((y, z), &value) in values.indexed_iter() {
                    let left = column * width + y * zoom;
                    let top = row * height + (values.ncols() - 1 - z) * zoom;
                    for pixel in 0..zoom * zoom {
                        let [right, down] = [left + pixel % zoom, top + pixel / zoom];
                        picture.put_pixel(right as u32, down as u32, colour(value, labels[[y, z]]));
                    }
                }
            }
        }
        picture
    }
}

fn colour(value: f32, class: u8) -> Rgb<u8> {
    let grey = (128.0 + 50.0 * value).clamp(0.0, 255.0);
    let tint =
        class.checked_sub(1).map_or([grey; 3], |class| class_colour(class.into()).map(f32::from));
    Rgb(tint.map(|tint| (0.4 * grey + 0.6 * tint) as u8))
}
