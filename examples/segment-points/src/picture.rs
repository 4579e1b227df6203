//! A picture of the results.

use convkit_harness::class_colour;
use image::{Rgb, RgbImage};

use crate::cloud::Cloud;
use crate::quantile::quantile;

const GAP: u32 = 8;
const PANEL: f64 = 600.0;
/// The frame is fitted to the points without this share at each end of an axis.
const OUTERMOST: f64 = 0.02;
/// It then grows by this share of its size, which brings back the rim of an even tile.
const MARGIN: f64 = 0.03;
/// Several for each pixel. Of a larger cloud, only every so many are drawn.
const MOST_POINTS: usize = 2_000_000;

/// Truth and prediction from above, side by side. `palette` orders the classes' colours.
pub fn from_above(cloud: &Cloud, predicted: &[u8], palette: &[u8]) -> RgbImage {
    let count = cloud.classes.len();
    let drawn: Vec<u32> = (0..count as u32).step_by(count.div_ceil(MOST_POINTS)).collect();
    let cloud = cloud.select(&drawn);
    let (corner, [width, depth, height]) = frame(&cloud);
    let Cloud { positions: offsets, classes } = cloud.measured_from(corner);
    let scale = PANEL / width.max(depth);
    // Dots that about cover the ground between neighbouring points.
    let dot = (2.0 * scale * (width * depth / offsets.len() as f64).sqrt()).clamp(1.0, 12.0) as u32;
    let columns = (width * scale) as u32 + dot;
    let rows = (depth * scale) as u32 + dot;
    let mut picture = RgbImage::from_pixel(2 * columns + GAP, rows, Rgb([255; 3]));

    let in_frame = |[x, y, _]: [f64; 3]| (0.0..=width).contains(&x) && (0.0..=depth).contains(&y);
    let mut upwards: Vec<usize> = (0..offsets.len()).filter(|&i| in_frame(offsets[i])).collect();
    upwards.sort_by(|&a, &b| offsets[a][2].total_cmp(&offsets[b][2]));
    for point in upwards {
        let [x, y, z] = offsets[point];
        let brightness = 0.65 + 0.35 * (z / height).clamp(0.0, 1.0);
        for (left, class) in
            [(0, classes[point]), (columns + GAP, predicted[drawn[point] as usize])]
        {
            let colour =
                palette.iter().position(|&known| known == class).map_or([128; 3], class_colour);
            let shaded = Rgb(colour.map(|value| (f64::from(value) * brightness) as u8));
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

/// The lowest corner and the size of the box that is drawn.
fn frame(cloud: &Cloud) -> ([f64; 3], [f64; 3]) {
    let low = quantile(&cloud.positions, OUTERMOST);
    let high = quantile(&cloud.positions, 1.0 - OUTERMOST);
    let inner = [0, 1, 2].map(|axis| (high[axis] - low[axis]).max(1e-3));
    let corner = [0, 1, 2].map(|axis| low[axis] - MARGIN * inner[axis]);
    (corner, inner.map(|size| size * (1.0 + 2.0 * MARGIN)))
}

#[test]
fn a_few_far_points_do_not_shrink_the_picture() {
    let mut rng = fastrand::Rng::with_seed(0);
    let field: Vec<_> = (0..2500).map(|_| [50.0 * rng.f64(), 50.0 * rng.f64(), 0.0]).collect();
    let draw = |positions: Vec<[f64; 3]>| {
        let classes = vec![2; positions.len()];
        from_above(&Cloud { positions, classes: classes.clone() }, &classes, &[2])
    };
    let painted = |picture: RgbImage| picture.pixels().filter(|pixel| pixel.0 != [255; 3]).count();
    let clean = painted(draw(field.clone()));
    let spoiled = painted(draw([field, vec![[-9e3, 0.0, 0.0], [0.0, 9e3, 9e3]]].concat()));
    assert!(clean > 400_000 && clean.abs_diff(spoiled) < clean / 20, "{clean} and {spoiled}");
}
