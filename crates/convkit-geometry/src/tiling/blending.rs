//! How much each window counts at each of its positions.

use super::region::Region;
use super::windows::Windows;

/// The Gaussian's standard deviation, as a share of the window's length.
const SIGMA: f64 = 0.125;
/// The corners of the image lie in one window only, so that must count there too.
const LEAST_WEIGHT: f64 = 1e-3;

/// How the results of overlapping windows are averaged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Blend {
    /// Every window counts the same.
    #[default]
    Constant,
    /// A window counts most at its centre, where a network sees the most context. The standard
    /// deviation is an eighth of the window, and no weight is under 0.001.
    Gaussian,
}

/// The windows on the grid of the results, with their weights.
#[derive(Clone, Debug)]
pub struct Blending<const N: usize> {
    windows: Windows<N>,
    /// For each position of one window.
    weights: Vec<f64>,
}

impl<const N: usize> Blending<N> {
    /// For `windows` whose results each have the size `result`, which has no empty axis.
    pub fn new(windows: &Windows<N>, result: [usize; N], blend: Blend) -> Self {
        let mut weights = vec![1.0];
        for (window_len, result_len) in windows.window(0).size.into_iter().zip(result) {
            // A result has the weight of the window's position that lies under its centre.
            let under_centre = |at: usize| (2 * at + 1) * window_len / (2 * result_len);
            let weight = |at: usize| blend.weight(under_centre(at), window_len);
            let line: Vec<f64> = (0..result_len).map(weight).collect();
            weights = weights
                .iter()
                .flat_map(|outer| line.iter().map(move |inner| outer * inner))
                .collect();
        }
        weights.iter_mut().for_each(|weight| *weight = weight.max(LEAST_WEIGHT));
        Self { windows: windows.scaled_to(result), weights }
    }

    /// Where the results lie.
    pub fn windows(&self) -> &Windows<N> {
        &self.windows
    }

    /// Multiplies each channel of a window's result by the window's share of all the weight there.
    ///
    /// Results then only need adding, so nothing keeps a count for the whole image. A position that
    /// lies in one window keeps its value exactly.
    pub fn weigh(&self, window: &Region<N>, values: &mut [f64]) {
        let totals = self.total_weights(window);
        for channel in values.chunks_exact_mut(self.weights.len()) {
            for ((value, weight), total) in channel.iter_mut().zip(&self.weights).zip(&totals) {
                *value *= weight / total;
            }
        }
    }

    fn total_weights(&self, window: &Region<N>) -> Vec<f64> {
        let mut totals = vec![0.0; self.weights.len()];
        for other in self.windows.overlapping(window) {
            for [own, others] in window.shared_lines(&other) {
                for (total, weight) in totals[own].iter_mut().zip(&self.weights[others]) {
                    *total += weight;
                }
            }
        }
        totals
    }
}

impl Blend {
    fn weight(self, position: usize, len: usize) -> f64 {
        match self {
            Self::Constant => 1.0,
            Self::Gaussian => {
                let from_centre = position as f64 - (len - 1) as f64 / 2.0;
                (-0.5 * (from_centre / (SIGMA * len as f64)).powi(2)).exp()
            }
        }
    }
}
