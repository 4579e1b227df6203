//! What the gates need to know of a convolution's pass. All of it follows from the geometry.

use convkit_geometry::Op;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::row::RowGeometry;
use convkit_geometry::sparse::SparseGeometry;
use serde::Serialize;

/// The results of a tile of useful size.
const TILE_RESULTS: usize = 8192;
/// The fewest terms that are worth a split of a sum.
const SPLIT_TERMS: usize = 256;

/// The kinds of product, which have gates of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// Any dense convolution that is not depthwise.
    Dense,
    /// Several groups, with one input channel in each.
    Depthwise,
    /// A row convolution.
    Row,
    /// A sparse convolution.
    Sparse,
}

/// One pass of a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Product {
    /// Its kind.
    pub class: Class,
    /// Twice its multiply-adds.
    pub flops: f64,
    /// How many tiles of useful size it can be cut into.
    pub tiles: usize,
}

impl Product {
    /// Nothing unless `op` is a pass of a convolution.
    pub fn of(op: &Op) -> Option<Self> {
        Some(match op {
            Op::Conv(conv) => Self::dense(&conv.geometry, conv.pass()),
            Op::ConvWeightGrad(grad) => Self::dense(&grad.geometry, Pass::WeightGrad),
            Op::Row(row) => Self::row(&row.geometry),
            Op::RowGrad(grad) => Self::row(&grad.geometry),
            Op::SparseConv(conv) => Self::sparse(&conv.geometry, conv.pass()),
            Op::SparseWeightGrad(grad) => Self::sparse(&grad.geometry, Pass::WeightGrad),
            _ => return None,
        })
    }

    fn dense(geometry: &ConvGeometry, pass: Pass) -> Self {
        let multiply_adds = geometry.multiply_adds();
        if geometry.group_inputs() == 1 && geometry.groups() > 1 {
            let tiles = tiles(geometry.result_len(Pass::Forward));
            return Self::new(Class::Depthwise, multiply_adds, tiles);
        }
        let tiles = split_tiles(geometry.result_len(pass), multiply_adds);
        Self::new(Class::Dense, multiply_adds, tiles)
    }

    fn row(geometry: &RowGeometry) -> Self {
        let outputs: usize = geometry.output_shape().iter().product();
        Self::new(Class::Row, (outputs * geometry.time().kernel) as f64, tiles(outputs))
    }

    fn sparse(geometry: &SparseGeometry, pass: Pass) -> Self {
        let multiply_adds = (geometry.map.pair_count() * geometry.inputs * geometry.outputs) as f64;
        let results = geometry.result_spec(pass).len();
        let tiles = match pass {
            Pass::Forward | Pass::InputGrad => tiles(results),
            Pass::WeightGrad => split_tiles(results, multiply_adds),
        };
        Self::new(Class::Sparse, multiply_adds, tiles)
    }

    fn new(class: Class, multiply_adds: f64, tiles: usize) -> Self {
        Self { class, flops: 2.0 * multiply_adds, tiles }
    }
}

fn tiles(results: usize) -> usize {
    (results / TILE_RESULTS).max(1)
}

/// The tiles of `results`, times the splits that their sums allow.
fn split_tiles(results: usize, multiply_adds: f64) -> usize {
    let terms = multiply_adds as usize / results.max(1);
    tiles(results) * (terms / SPLIT_TERMS).max(1)
}
