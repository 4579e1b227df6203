//! Sparse pooling.

use burn::prelude::*;
use convkit_geometry::operator::{Input, InputAndGrad, Output};
use convkit_geometry::sparse::{Links, PoolGeometry, Scale, SparseMax, SparseMaxGrad, SparseSum};

use super::pairs::{add_at, chunks, rows, select};
use crate::plain::kernel::{Floats, Kernel};
use crate::plain::long_sums::Scatter;
use crate::tensors::{divide_rows, flatten};

impl Kernel for SparseSum {
    fn compute<B: Backend>(&self, Input { input }: Input<Floats<B>>) -> Output<Floats<B>> {
        let PoolGeometry { map, channels } = &self.geometry;
        let features = rows(input, *channels);
        let links = map.links();
        let sums = match self.scale {
            Scale::None => sum(links, &features),
            Scale::ByResult => divide_by_sources(sum(links, &features), links),
            Scale::BySource => sum(links, &divide_by_sources(features, map.reversed().links())),
        };
        Output { output: flatten(sums) }
    }
}

impl Kernel for SparseMax {
    fn compute<B: Backend>(&self, Input { input }: Input<Floats<B>>) -> Output<Floats<B>> {
        let PoolGeometry { map, channels } = &self.geometry;
        let features = rows(input, *channels);
        let candidates = Candidates::new(map.links());
        let blank = Scatter::new([map.output_rows(), *channels], &features);
        let largest = candidates.winners(&features).values;
        Output { output: flatten(add_at(blank, &candidates.results, largest).total()) }
    }
}

impl Kernel for SparseMaxGrad {
    fn compute<B: Backend>(&self, inputs: InputAndGrad<Floats<B>>) -> Output<Floats<B>> {
        let PoolGeometry { map, channels } = &self.geometry;
        let features = rows(inputs.input, *channels);
        let candidates = Candidates::new(map.links());
        let winning_places = candidates.winners(&features).places;
        let grad = select(&rows(inputs.grad, *channels), &candidates.results);
        let mut sums = Scatter::new(features.dims(), &features);
        for place in 0..candidates.places {
            let lost = winning_places.clone().not_equal_elem(place as f32);
            sums = add_at(sums, &candidates.sources_at(place), grad.clone().mask_fill(lost, 0.0));
        }
        Output { output: flatten(sums.total()) }
    }
}

/// The sum of each result row's sources.
fn sum<B: Backend>(links: &Links, features: &Tensor<B, 2>) -> Tensor<B, 2> {
    let results: Vec<u32> =
        (0..links.rows()).flat_map(|row| links.pairs(row).map(move |_| row as u32)).collect();
    let mut sums = Scatter::new([links.rows(), features.dims()[1]], features);
    for (sources, results) in chunks((links.sources(), &results)) {
        sums = add_at(sums, results, select(features, sources));
    }
    sums.total()
}

/// Divides each row by its number of sources.
fn divide_by_sources<B: Backend>(values: Tensor<B, 2>, links: &Links) -> Tensor<B, 2> {
    divide_rows(values, (0..links.rows()).map(|row| links.pairs(row).len()))
}

/// The sources of each result row that has any. Shorter lists repeat their last source, so that
/// all have the same number of places.
struct Candidates<'a> {
    links: &'a Links,
    results: Vec<u32>,
    places: usize,
}

/// For each of the [`Candidates`]' result rows and each channel, the largest source.
struct Winners<B: Backend> {
    values: Tensor<B, 2>,
    /// Where each is in its row's list.
    places: Tensor<B, 2>,
}

impl<'a> Candidates<'a> {
    fn new(links: &'a Links) -> Self {
        let lens = || (0..links.rows()).map(|row| links.pairs(row).len());
        let results = (0..).zip(lens()).filter_map(|(row, len)| (len > 0).then_some(row)).collect();
        Self { links, results, places: lens().fold(0, usize::max) }
    }

    fn sources_at(&self, place: usize) -> Vec<u32> {
        let pairs = self.results.iter().map(|&row| self.links.pairs(row as usize));
        pairs.map(|pairs| self.links.sources()[(pairs.start + place).min(pairs.end - 1)]).collect()
    }

    fn winners<B: Backend>(&self, features: &Tensor<B, 2>) -> Winners<B> {
        let mut values = select(features, &self.sources_at(0));
        let mut places = values.zeros_like();
        for place in 1..self.places {
            let rivals = select(features, &self.sources_at(place));
            let beats = rivals.clone().greater(values.clone()).bool_or(values.clone().is_nan());
            values = values.mask_where(beats.clone(), rivals);
            places = places.mask_fill(beats, place as f32);
        }
        Winners { values, places }
    }
}
