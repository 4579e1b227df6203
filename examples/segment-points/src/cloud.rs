//! Classified points, and the voxels that the network sees of them.

use anyhow::Result;
use burn::prelude::*;
use burn_convkit::sparse::{Grid, Sites, SparseTensor, Voxels};

/// Points as a LAS file holds them, so that they can be written back with nothing lost.
pub struct Cloud {
    pub header: las::Header,
    pub points: Vec<las::Point>,
}

/// Each voxel stands for its first point.
pub struct Voxelised {
    pub voxels: Voxels,
    /// A 1, and the height above the cloud's lowest point in tens.
    features: Vec<f32>,
    /// LAS codes.
    pub classes: Vec<u8>,
}

impl Cloud {
    /// Every point's offset from the cloud's lowest corner.
    pub fn offsets(&self) -> Vec<[f64; 3]> {
        let positions = || self.points.iter().map(|point| [point.x, point.y, point.z]);
        let corner = [0, 1, 2]
            .map(|axis| positions().map(|position| position[axis]).fold(f64::INFINITY, f64::min));
        positions().map(|position| [0, 1, 2].map(|axis| position[axis] - corner[axis])).collect()
    }

    /// After a turn about the vertical.
    pub fn voxelise(&self, voxel_size: f64, angle: f64) -> Result<Voxelised> {
        let (sin, cos) = angle.sin_cos();
        let turned: Vec<_> = self
            .offsets()
            .into_iter()
            .map(|[x, y, z]| [cos * x - sin * y, sin * x + cos * y, z])
            .collect();
        let voxels = Voxels::from_points(&[&turned], [voxel_size; 3])?;
        let features = voxels
            .first_points()
            .flat_map(|point| [1.0, (turned[point][2] / 10.0) as f32])
            .collect();
        let classes =
            voxels.first_points().map(|point| self.points[point].classification.into()).collect();
        Ok(Voxelised { voxels, features, classes })
    }
}

impl Voxelised {
    /// From raw coordinates, so that a timed step includes sorting them, as MinkowskiEngine's
    /// includes hashing them. Using `self.voxels.sites()` would skip that.
    pub fn tensor<B: Backend>(&self, device: &B::Device) -> Result<SparseTensor<B>> {
        let sites = Sites::new(self.voxels.sites().coordinates(), Grid::new(3))?;
        let features =
            Tensor::from_data(TensorData::new(self.features.clone(), [sites.len(), 2]), device);
        Ok(SparseTensor::new(sites, features)?)
    }

    /// Over the classes that the truth or the prediction has.
    pub fn mean_iou(&self, predicted: &[u8]) -> f64 {
        let (mut both, mut either) = ([0u64; 256], [0u64; 256]);
        for (&truth, &guess) in self.classes.iter().zip(predicted) {
            both[usize::from(truth)] += u64::from(truth == guess);
            either[usize::from(truth)] += 1;
            either[usize::from(guess)] += u64::from(truth != guess);
        }
        let scores: Vec<f64> = both
            .into_iter()
            .zip(either)
            .filter(|&(_, either)| either > 0)
            .map(|(both, either)| both as f64 / either as f64)
            .collect();
        scores.iter().sum::<f64>() / scores.len() as f64
    }
}

#[test]
fn iou_counts_each_voxel_once_in_a_union() {
    let voxels = Voxels::from_points(&[[[0.0; 3]]], [1.0; 3]).unwrap();
    let truth = Voxelised { voxels, features: Vec::new(), classes: vec![2, 2, 2, 6] };
    assert_eq!(truth.mean_iou(&[2, 2, 6, 6]), (2.0 / 3.0 + 1.0 / 2.0) / 2.0);
}
