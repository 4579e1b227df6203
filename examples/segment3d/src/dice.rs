//! The test score, and whether it is any better than a guess.

use std::collections::BTreeMap;

use convkit_harness::is_near_guessing;

use crate::scan::{Labels, class_counts};

/// A score for each scan and each class but the background, unless neither side has that class.
#[derive(Default)]
pub struct Dice(Vec<Score>);

struct Score {
    class: usize,
    dice: f64,
    /// What giving this class to every voxel would score.
    guess: f64,
}

impl Dice {
    pub fn add(&mut self, truth: &Labels, predicted: &Labels) {
        let mut in_both = [0; 256];
        ndarray::azip!((&truth in truth, &found in predicted) {
            in_both[usize::from(truth)] += usize::from(truth == found);
        });
        let [in_truth, in_predicted] = [truth, predicted].map(class_counts);
        for class in (1..256).filter(|&class| in_truth[class] + in_predicted[class] > 0) {
            let dice =
                |both: usize, found: usize| 2.0 * both as f64 / (in_truth[class] + found) as f64;
            let guess = dice(in_truth[class], truth.len());
            self.0.push(Score { class, dice: dice(in_both[class], in_predicted[class]), guess });
        }
    }

    pub fn mean(&self) -> f64 {
        if self.0.is_empty() {
            return 1.0;
        }
        self.0.iter().map(|score| score.dice).sum::<f64>() / self.0.len() as f64
    }

    /// A warning that names the classes that were not learned, if there are any.
    pub fn warning(&self) -> Option<String> {
        // Only scans that have a class show whether it can be found.
        let mut by_class = BTreeMap::<usize, Vec<&Score>>::new();
        for score in self.0.iter().filter(|score| score.guess > 0.0) {
            by_class.entry(score.class).or_default().push(score);
        }
        let tested = by_class.len();
        by_class.retain(|_, scores| {
            let mean =
                |of: fn(&&Score) -> f64| scores.iter().map(of).sum::<f64>() / scores.len() as f64;
            is_near_guessing(mean(|score| score.dice), mean(|score| score.guess))
        });
        let which = match by_class.len() {
            0 => return None,
            missed if missed == tested => String::new(),
            _ => format!(" of the classes {:?}", Vec::from_iter(by_class.keys())),
        };
        Some(format!(
            "warning: the network learned nothing{which}: a blind guess scores about as well; \
             train for more --epochs, and check that the labels fit the scans"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scored(truth: &[u8], predicted: &[u8]) -> Dice {
        let row =
            |classes: &[u8]| Labels::from_shape_vec((1, 1, classes.len()), classes.into()).unwrap();
        let mut dice = Dice::default();
        dice.add(&row(truth), &row(predicted));
        dice
    }

    #[test]
    fn classes_that_neither_side_has_are_skipped() {
        assert_eq!(scored(&[0, 1, 1, 1], &[3, 1, 0, 0]).mean(), (0.5 + 0.0) / 2.0);
    }

    #[test]
    fn a_class_that_is_never_found_is_named() {
        let truth = [0, 0, 0, 0, 1, 2];
        let warning = |predicted: &[u8]| scored(&truth, predicted).warning();
        assert_eq!(warning(&truth), None);
        assert!(warning(&[0, 0, 0, 0, 1, 1]).unwrap().contains("nothing of the classes [2]:"));
        assert!(warning(&[0; 6]).unwrap().contains("learned nothing:"));
        assert!(warning(&[1; 6]).unwrap().contains("learned nothing:"));
    }
}
