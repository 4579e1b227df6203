//! Classified points, and the voxels that the network sees of them.

use anyhow::Result;
use burn::prelude::*;
use burn_convkit::sparse::{Grid, Sites, SparseTensor, Voxels};

use crate::model::UNetConfig;
use crate::quantile::quantile;

pub struct Cloud {
    pub positions: Vec<[f64; 3]>,
    /// LAS codes.
    pub classes: Vec<u8>,
}

/// Each voxel stands for its first point.
pub struct Voxelised {
    pub voxels: Voxels,
    /// A 1, and the height above the cloud's origin in tens of metres.
    features: Vec<f32>,
    /// LAS codes.
    pub classes: Vec<u8>,
}

impl Cloud {
    /// The points with these indices.
    pub fn select(&self, indices: &[usize]) -> Self {
        Self {
            positions: indices.iter().map(|&point| self.positions[point]).collect(),
            classes: indices.iter().map(|&point| self.classes[point]).collect(),
        }
    }

    /// Every point's offset from `origin`.
    pub fn offsets(&self, origin: [f64; 3]) -> Vec<[f64; 3]> {
        let offset = |position: &[f64; 3]| [0, 1, 2].map(|axis| position[axis] - origin[axis]);
        self.positions.iter().map(offset).collect()
    }

    /// After a turn about the vertical.
    pub fn voxelise(&self, config: &UNetConfig, angle: f64) -> Result<Voxelised> {
        let origin = quantile(&self.positions, config.origin_quantile.unwrap_or(0.0));
        let (sin, cos) = angle.sin_cos();
        let turned: Vec<_> = self
            .offsets(origin)
            .into_iter()
            .map(|[x, y, z]| [cos * x - sin * y, sin * x + cos * y, z])
            .collect();
        let voxels = Voxels::from_points(&[&turned], [config.voxel_size; 3])?;
        let ten_metres = 10.0 / config.metres_per_unit.unwrap_or(1.0);
        let features = voxels
            .first_points()
            .flat_map(|point| [1.0, (turned[point][2] / ten_metres) as f32])
            .collect();
        let classes = voxels.first_points().map(|point| self.classes[point]).collect();
        Ok(Voxelised { voxels, features, classes })
    }
}

impl Voxelised {
    /// From raw coordinates, so that a timed step includes sorting them, as MinkowskiEngine's
    /// includes hashing them. Using `self.voxels.sites()` would skip that.
    pub fn sites(&self) -> Result<Sites> {
        Ok(Sites::new(self.voxels.sites().coordinates(), Grid::new(3))?)
    }

    /// The features, on what [`Self::sites`] gave.
    pub fn tensor<B: Backend>(&self, sites: Sites, device: &B::Device) -> Result<SparseTensor<B>> {
        let features =
            Tensor::from_data(TensorData::new(self.features.clone(), [sites.len(), 2]), device);
        Ok(SparseTensor::new(sites, features)?)
    }

    /// Over the classes that the truth or the prediction has.
    pub fn mean_iou(&self, predicted: &[u8]) -> f64 {
        let mut both = [0u64; 256];
        let mut either = [0u64; 256];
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

#[test]
fn the_config_says_where_heights_start() {
    let heights = |json: &str| {
        let mut positions = vec![[0.0, 0.0, 30.0]; 100];
        positions[0][2] = 10.0;
        let config = UNetConfig::load_binary(json.as_bytes()).unwrap();
        Cloud { positions, classes: vec![2; 100] }.voxelise(&config, 0.0).unwrap().features
    };
    // A config without a quantile was trained on heights above the lowest point.
    assert_eq!(heights(r#"{"classes": [2], "voxel_size": 0.5}"#), [1.0, 0.0, 1.0, 2.0]);
    let robust = r#"{"classes": [2], "voxel_size": 0.5, "origin_quantile": 0.05}"#;
    assert_eq!(heights(robust), [1.0, -2.0, 1.0, 0.0]);
}
