//! What training lowers.

use burn::prelude::*;
use burn::tensor::activation::log_softmax;

/// Cross-entropy, plus one minus the mean soft Dice of the classes other than the background.
pub fn loss<B: Backend>(logits: Tensor<B, 5>, truth: Tensor<B, 5>) -> Tensor<B, 1> {
    let [logits, truth] =
        [logits, truth].map(|one_scan| one_scan.flatten::<3>(2, 4).squeeze_dim::<2>(0));
    let voxels = truth.dims()[1] as f64;
    let log_p = log_softmax(logits, 0);
    let cross_entropy = -(log_p.clone() * truth.clone()).sum() / voxels;
    let p = log_p.exp();
    // The small term is for a class that is absent and confidently predicted so.
    let soft_dice = (p.clone() * truth.clone()).sum_dim(1) * 2.0 / ((p + truth).sum_dim(1) + 1e-6);
    cross_entropy + 1.0 - soft_dice.slice(1..).mean()
}
