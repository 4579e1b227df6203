//! The voxels that the network sees of a block of points.

use anyhow::Result;
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use burn_convkit::sparse::{Grid, Sites, SparseTensor, Voxels};

use crate::cloud::Cloud;
use crate::model::UNetConfig;

/// Each voxel stands for its first point.
pub struct Voxelised {
    pub voxels: Voxels,
    /// A 1, and the height in tens of metres.
    features: Vec<f32>,
    /// LAS codes.
    classes: Vec<u8>,
}

impl Voxelised {
    /// Of points that are measured from their tile's origin.
    pub fn new(Cloud { positions, classes }: &Cloud, config: &UNetConfig) -> Result<Self> {
        let voxels = Voxels::from_points(&[positions], [config.voxel_size; 3])?;
        let ten_metres = 10.0 / config.metres_per_unit.unwrap_or(1.0);
        let features = voxels
            .first_points()
            .flat_map(|point| [1.0, (positions[point][2] / ten_metres) as f32])
            .collect();
        let classes = voxels.first_points().map(|point| classes[point]).collect();
        Ok(Self { voxels, features, classes })
    }

    /// From raw coordinates, so that a timed step includes sorting them, as MinkowskiEngine's
    /// includes hashing them. Using `self.voxels.sites()` would skip that.
    pub fn sites(&self) -> Result<Sites> {
        Ok(Sites::new(self.voxels.sites().coordinates(), Grid::new(3))?)
    }

    /// The features, on these voxels' `sites`.
    pub fn tensor<B: Backend>(&self, sites: Sites, device: &B::Device) -> Result<SparseTensor<B>> {
        let features =
            Tensor::from_data(TensorData::new(self.features.clone(), [sites.len(), 2]), device);
        Ok(SparseTensor::new(sites, features)?)
    }

    /// The mean over all voxels.
    pub fn cross_entropy<B: Backend>(
        &self,
        logits: Tensor<B, 2>,
        config: &UNetConfig,
    ) -> Tensor<B, 1> {
        let one_hot = self
            .classes
            .iter()
            .flat_map(|class| config.classes.iter().map(move |known| f32::from(known == class)));
        let truth =
            Tensor::from_data(TensorData::new(one_hot.collect(), logits.dims()), &logits.device());
        -(log_softmax(logits, 1) * truth).sum() / self.classes.len() as f64
    }
}

#[test]
fn the_config_says_where_heights_start() {
    let heights = |json: &str| {
        let mut positions = vec![[0.0, 0.0, 30.0]; 100];
        positions[0][2] = 10.0;
        let config = UNetConfig::load_binary(json.as_bytes()).unwrap();
        let cloud = Cloud { positions, classes: vec![2; 100] }
            .measured_from_quantile(config.origin_share());
        Voxelised::new(&cloud, &config).unwrap().features
    };
    // A config without a quantile was trained on heights above the lowest point.
    assert_eq!(heights(r#"{"classes": [2], "voxel_size": 0.5}"#), [1.0, 0.0, 1.0, 2.0]);
    let robust = r#"{"classes": [2], "voxel_size": 0.5, "origin_quantile": 0.05}"#;
    assert_eq!(heights(robust), [1.0, -2.0, 1.0, 0.0]);
}
