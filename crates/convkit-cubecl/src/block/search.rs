//! The small steps of a search for the best shape of a tile.

/// `most`, half of that, and so on down to 1.
pub(crate) fn halvings(most: usize) -> impl Iterator<Item = usize> + Clone {
    std::iter::successors(Some(most), |len| Some(len / 2)).take_while(|&len| len > 0)
}

/// The shortest parts that cover `len` in as few parts as those of length `most` do.
pub(crate) fn balanced(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most))
}

/// The first of the `candidates` with the lowest `cost`.
pub(crate) fn cheapest<T>(candidates: impl Iterator<Item = T>, cost: impl Fn(&T) -> f64) -> T {
    let priced = candidates.map(|candidate| (cost(&candidate), candidate));
    priced.min_by(|(a, _), (b, _)| a.total_cmp(b)).expect("the smallest stage always fits").1
}
