//! Random patches of a scan, to train on.

use fastrand::Rng;
use ndarray::{Slice, s};

use crate::scan::{Labelled, Labels, Scan, class_counts};
use crate::window::Window;

/// The share of patches that are centred on a labelled voxel. Uniform ones would seldom hold a small
/// organ, and without any the network would never learn to leave the rest of the body alone.
const FOREGROUND_SHARE: f64 = 0.5;

/// A scan that fits in the window is each of its patches.
pub fn patches(example: &Labelled, window: Window, count: usize, rng: &mut Rng) -> Vec<Labelled> {
    let size = example.scan.size();
    let patch = window.within(size);
    let counts = class_counts(&example.labels);
    let draw = |_| {
        let centre =
            (rng.f64() < FOREGROUND_SHARE).then(|| foreground_voxel(&example.labels, &counts, rng));
        let start = [0, 1, 2].map(|axis| {
            let last = size[axis] - patch[axis];
            match centre.flatten() {
                Some(centre) => centre[axis].saturating_sub(patch[axis] / 2).min(last),
                None => rng.usize(..=last),
            }
        });
        cut(example, start, patch)
    };
    (0..count).map(draw).collect()
}

/// Every class that the scan has is equally likely, however few voxels it has.
fn foreground_voxel(labels: &Labels, counts: &[usize; 256], rng: &mut Rng) -> Option<[usize; 3]> {
    let present: Vec<u8> = (1..=u8::MAX).filter(|&class| counts[usize::from(class)] > 0).collect();
    let class = rng.choice(present)?;
    let nth = rng.usize(..counts[usize::from(class)]);
    // Transposed, the voxels come in the order of their memory.
    let (index, _) = labels.t().iter().enumerate().filter(|&(_, &own)| own == class).nth(nth)?;
    let (width, height, _) = labels.dim();
    Some([index % width, index / width % height, index / (width * height)])
}

fn cut(example: &Labelled, start: [usize; 3], size: [usize; 3]) -> Labelled {
    let [x, y, z] = [0, 1, 2].map(|axis| Slice::from(start[axis]..start[axis] + size[axis]));
    let values = example.scan.values.slice(s![.., x, y, z]).to_owned();
    Labelled {
        scan: Scan { values, spacing: example.scan.spacing },
        labels: example.labels.slice(s![x, y, z]).to_owned(),
    }
}

#[test]
fn half_of_the_patches_hold_the_foreground_and_a_lone_voxel_gets_its_share() {
    let mut labels = Labels::zeros([40, 30, 20]);
    labels.slice_mut(s![30..34, 2..6, 2..6]).fill(1);
    labels[[1, 28, 13]] = 5;
    let values = labels.mapv(f32::from).insert_axis(ndarray::Axis(0));
    let example = Labelled { scan: Scan { values, spacing: None }, labels };

    let found = patches(&example, "4,4,32".parse().unwrap(), 200, &mut Rng::with_seed(0));
    for patch in &found {
        assert_eq!(patch.scan.size(), [4, 4, 20]);
        assert_eq!(patch.scan.first_channel(), patch.labels.mapv(f32::from));
    }
    for class in [1, 5] {
        let holding = found.iter().filter(|patch| class_counts(&patch.labels)[class] > 0).count();
        assert!((35..75).contains(&holding), "{holding} hold class {class}");
    }
}
