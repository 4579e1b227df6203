//! The mean and the variance of each set.

use convkit_geometry::norm::NormGeometry;

use super::runs::Runs;
use crate::Element;
use crate::simd::Simd;

/// Deviations are taken from each run's own mean, so a large mean costs no accuracy.
pub(crate) fn moments<S: Simd>(
    simd: S,
    geometry: &NormGeometry,
    input: &[S::Elem],
) -> Vec<S::Elem> {
    let runs = Runs::new(geometry);
    log::trace!("Moments of {geometry}: {} on {}", runs.name(), S::NAME);
    // For each channel of each run: a centre, and the sums of the deviations and of their squares.
    let mut summaries = vec![[S::Elem::ZERO; 3]; runs.len() * runs.period];
    runs.for_each((&mut summaries, runs.period), |run, [centres, sums, squares], summaries| {
        let values = &input[run.values.clone()];
        let share = S::Elem::from_f64(runs.period as f64 / values.len() as f64);
        simd.vectorize(
            #[inline(always)]
            || {
                [&mut *centres, &mut *sums, &mut *squares]
                    .into_iter()
                    .for_each(|pattern| pattern.fill(S::Elem::ZERO));
                for piece in values.chunks(runs.piece) {
                    for (centre, &value) in centres.iter_mut().zip(piece) {
                        *centre += value * share;
                    }
                }
                runs.collapse(centres);
                runs.repeat(centres);
                for piece in values.chunks(runs.piece) {
                    add_deviations(piece, centres, sums, squares);
                }
                runs.collapse(sums);
                runs.collapse(squares);
            },
        );
        for (i, summary) in summaries.iter_mut().enumerate() {
            *summary = [centres[i], sums[i], squares[i]];
        }
    });

    let sets = geometry.set_count();
    let set_len = geometry.set_len().max(1) as f64;
    let each_summary = |visit: &mut dyn FnMut(usize, f64, [f64; 3])| {
        for (index, summaries) in summaries.chunks(runs.period).enumerate() {
            let run = runs.get(index);
            for ((_, set), summary) in runs.members(&run).zip(summaries) {
                visit(set, (run.values.len() / runs.period) as f64, summary.map(Into::into));
            }
        }
    };
    let mut means = vec![0.0; sets];
    let mut variances = vec![0.0; sets];
    each_summary(&mut |set, count, [centre, sum, _]| {
        means[set] += (count * centre + sum) / set_len
    });
    each_summary(&mut |set, count, [centre, sum, squares]| {
        let shift = centre - means[set];
        variances[set] += (squares + shift * (2.0 * sum + count * shift)) / set_len;
    });
    // Rounding can leave the variance of a constant just below 0.
    let variances =
        variances.into_iter().map(|variance| if variance < 0.0 { 0.0 } else { variance });
    means.into_iter().chain(variances).map(S::Elem::from_f64).collect()
}

#[inline(always)]
fn add_deviations<T: Element>(values: &[T], centres: &[T], sums: &mut [T], squares: &mut [T]) {
    for (((&value, &centre), sum), square) in values.iter().zip(centres).zip(sums).zip(squares) {
        *sum += value - centre;
        *square += (value - centre) * (value - centre);
    }
}
