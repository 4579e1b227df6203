//! The test score.

/// Over the classes that the truth or the prediction has. Each pair is a true and a predicted class.
pub fn mean_iou(pairs: impl Iterator<Item = (u8, u8)>) -> f64 {
    let mut both = [0u64; 256];
    let mut either = [0u64; 256];
    for (truth, guess) in pairs {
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

/// What giving the commonest class to everything would score.
pub fn mean_iou_of_guessing(truth: &[u8]) -> f64 {
    let mut counts = [0usize; 256];
    truth.iter().for_each(|&class| counts[usize::from(class)] += 1);
    let commonest = (0..=u8::MAX).max_by_key(|&class| counts[usize::from(class)]).unwrap_or(0);
    mean_iou(truth.iter().map(|&class| (class, commonest)))
}

#[test]
fn iou_counts_each_voxel_once_in_a_union() {
    let truth = [2, 2, 2, 6];
    assert_eq!(mean_iou(truth.into_iter().zip([2, 2, 6, 6])), (2.0 / 3.0 + 1.0 / 2.0) / 2.0);
    assert_eq!(mean_iou_of_guessing(&truth), (3.0 / 4.0 + 0.0) / 2.0);
}
