//! Trilinear resampling to another number of voxels over the same space.

use ndarray::{Array3, Array4, ArrayView3, Axis, ShapeBuilder};

/// The eight old voxels around a new one, each with its weight.
type Corners<T> = [(T, f32); 8];

/// Of `[channel, x, y, z]`.
pub fn intensities(values: Array4<f32>, size: [usize; 3]) -> Array4<f32> {
    if values.shape()[1..] == size {
        return values;
    }
    let channels = values.len_of(Axis(0));
    let mut resampled = Vec::with_capacity(channels * size.iter().product::<usize>());
    for channel in values.outer_iter() {
        resample(channel, size, &mut resampled, |corners| {
            corners.iter().map(|(value, weight)| value * weight).sum()
        });
    }
    let [x, y, z] = size;
    let in_file_order = Array4::from_shape_vec((x, y, z, channels).f(), resampled);
    in_file_order.expect("a value for each voxel").permuted_axes([3, 0, 1, 2])
}

/// Each voxel gets the class with the most weight around it, so borders stay smooth and no class
/// appears between two others.
pub fn labels(labels: Array3<u8>, size: [usize; 3]) -> Array3<u8> {
    if labels.shape() == size {
        return labels;
    }
    let mut resampled = Vec::with_capacity(size.iter().product());
    resample(labels.view(), size, &mut resampled, heaviest_class);
    Array3::from_shape_vec(size.f(), resampled).expect("a class for each voxel")
}

fn heaviest_class(corners: Corners<u8>) -> u8 {
    let classes = corners.map(|(class, _)| class);
    if classes == [classes[0]; 8] {
        return classes[0];
    }
    let weight_of = |class: &u8| -> f32 {
        corners.iter().filter(|(own, _)| own == class).map(|(_, weight)| weight).sum()
    };
    classes.into_iter().max_by(|a, b| weight_of(a).total_cmp(&weight_of(b))).unwrap_or(0)
}

/// Appends the new voxels to `result`, with x fastest.
fn resample<T: Copy>(
    old: ArrayView3<T>,
    size: [usize; 3],
    result: &mut Vec<T>,
    combine: impl Fn(Corners<T>) -> T,
) {
    let [xs, ys, zs] = [0, 1, 2].map(|axis| neighbours(old.shape()[axis], size[axis]));
    for z in &zs {
        for y in &ys {
            for x in &xs {
                let corner = |bits: usize| {
                    let [x, y, z] = [x[bits & 1], y[bits >> 1 & 1], z[bits >> 2]];
                    (old[[x.0, y.0, z.0]], x.1 * y.1 * z.1)
                };
                result.push(combine(std::array::from_fn(corner)));
            }
        }
    }
}

/// For each new position along an axis, the old ones on either side of its centre, with their weights.
fn neighbours(old_len: usize, new_len: usize) -> Vec<[(usize, f32); 2]> {
    let around = |position: usize| {
        let centre = ((position as f64 + 0.5) * old_len as f64 / new_len as f64 - 0.5).max(0.0);
        let before = centre as usize;
        let share = centre.fract() as f32;
        [(before, 1.0 - share), ((before + 1).min(old_len - 1), share)]
    };
    (0..new_len).map(around).collect()
}

#[test]
fn a_ramp_stays_a_ramp_between_the_outermost_centres() {
    let ramp = |(channel, x, y, z)| (1000 * channel + 100 * x + 10 * y + z) as f32;
    let found = intensities(Array4::from_shape_fn((2, 2, 4, 3), ramp), [4, 2, 3]);
    for ((channel, x, y, z), value) in found.indexed_iter() {
        let expected = [0.0, 25.0, 75.0, 100.0][x] + [5.0, 25.0][y] + (1000 * channel + z) as f32;
        assert_eq!(*value, expected);
    }
}

#[test]
fn no_class_appears_between_two_others() {
    let found = labels(Array3::from_shape_vec((1, 3, 1), vec![0, 2, 7]).unwrap(), [1, 9, 1]);
    assert_eq!(Vec::from_iter(found), [0, 0, 0, 2, 2, 2, 7, 7, 7]);
}
