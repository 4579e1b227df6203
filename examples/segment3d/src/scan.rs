//! Scans as the network takes them.

use burn::prelude::*;
use burn_convkit::ConvkitBackend;
use ndarray::{Array3, Array4, ArrayView3, s};

use crate::model::{SIZE_UNIT, UNet};

/// A class for each voxel; 0 is the background.
pub type Labels = Array3<u8>;

/// `[channel, x, y, z]`, each channel with mean 0 and deviation 1.
pub struct Scan(Array4<f32>);

pub struct Labelled {
    pub scan: Scan,
    pub labels: Labels,
}

impl Scan {
    pub fn new(mut values: Array4<f64>) -> Self {
        for mut channel in values.outer_iter_mut() {
            let mean = channel.mean().unwrap_or(0.0);
            let deviation = channel.std(1.0);
            channel.mapv_inplace(
                |value| if deviation > 0.0 { (value - mean) / deviation } else { 0.0 },
            );
        }
        Self(values.mapv(|value| value as f32))
    }

    pub fn channels(&self) -> usize {
        self.0.dim().0
    }

    pub fn size(&self) -> [usize; 3] {
        self.first_channel().dim().into()
    }

    pub fn first_channel(&self) -> ArrayView3<'_, f32> {
        self.0.slice(s![0, .., .., ..])
    }

    /// A batch of one.
    pub fn tensor<B: Backend>(&self, device: &B::Device) -> Tensor<B, 5> {
        padded_tensor(&self.0, [0.0].repeat(self.channels()), device)
    }

    pub fn segment<B: ConvkitBackend>(&self, net: &UNet<B>, device: &B::Device) -> Labels {
        let classes = net.forward(self.tensor(device), Default::default()).argmax(1).into_data();
        let [x, y, z] = self.size();
        let padded = padded_size(self.size());
        let classes = Labels::from_shape_vec(padded, classes.iter::<u8>().collect())
            .expect("one class for each voxel");
        classes.slice(s![..x, ..y, ..z]).to_owned()
    }
}

impl Labelled {
    /// `[1, classes, ..]`, with the padding as background.
    pub fn one_hot<B: Backend>(&self, classes: usize, device: &B::Device) -> Tensor<B, 5> {
        let [x, y, z] = self.scan.size();
        let is_class = |(class, x, y, z)| f32::from(usize::from(self.labels[[x, y, z]]) == class);
        let padding = (0..classes).map(|class| f32::from(class == 0)).collect();
        padded_tensor(&Array4::from_shape_fn((classes, x, y, z), is_class), padding, device)
    }

    /// Of each class but the background, leaving out those that neither side has.
    pub fn dice(&self, predicted: &Labels, classes: usize) -> Vec<f64> {
        let mut both = vec![0u64; classes];
        let mut either = vec![0u64; classes];
        for (&truth, &guess) in self.labels.iter().zip(predicted) {
            both[usize::from(truth)] += u64::from(truth == guess);
            either[usize::from(truth)] += 1;
            either[usize::from(guess)] += 1;
        }
        let present = (1..classes).filter(|&class| either[class] > 0);
        present.map(|class| 2.0 * both[class] as f64 / either[class] as f64).collect()
    }
}

fn padded_size(size: [usize; 3]) -> [usize; 3] {
    size.map(|len| len.next_multiple_of(SIZE_UNIT))
}

/// Lengthens each axis at its end, with one `padding` value for each channel.
fn padded_tensor<B: Backend>(
    values: &Array4<f32>,
    padding: Vec<f32>,
    device: &B::Device,
) -> Tensor<B, 5> {
    let (channels, x, y, z) = values.dim();
    let [padded_x, padded_y, padded_z] = padded_size([x, y, z]);
    let mut padded =
        Array4::from_shape_fn((channels, padded_x, padded_y, padded_z), |(channel, ..)| {
            padding[channel]
        });
    padded.slice_mut(s![.., ..x, ..y, ..z]).assign(values);
    let shape = [1, channels, padded_x, padded_y, padded_z];
    Tensor::from_data(TensorData::new(padded.into_raw_vec_and_offset().0, shape), device)
}

#[test]
fn dice_skips_classes_that_neither_side_has() {
    let row = |classes: [u8; 4]| Labels::from_shape_vec((1, 1, 4), classes.into()).unwrap();
    let example =
        Labelled { scan: Scan::new(Array4::zeros((1, 1, 1, 4))), labels: row([0, 1, 1, 1]) };
    assert_eq!(example.dice(&row([3, 1, 0, 0]), 4), [0.5, 0.0]);
}
