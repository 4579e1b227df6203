//! The choice of algorithm.

use convkit_geometry::Problem;
use convkit_geometry::conv::ConvGeometry;
use convkit_geometry::plan::Choices;
use convkit_geometry::winograd::Tile;
use serde::{Deserialize, Serialize};

/// How a convolution and its gradients are computed. Parameters are stored the same way for all.
///
/// Winograd's algorithms need stride 1, dilation 1, and a kernel size of 1, 3, 5 or 7 on every axis.
/// They do several times less arithmetic, round a little more, and spread a NaN, an infinity or the
/// rounding error of a huge value over the tiles that read it. Choose `Gemm` for data that holds those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Algorithm {
    /// What the backend's cost model expects to be fastest. It reads only the shapes, so results
    /// repeat.
    #[default]
    Auto,
    /// The direct sum, as a matrix product. It can compute any convolution.
    Gemm,
    /// Winograd's F(2, 3), F(2, 5) or F(2, 7) on every axis with several taps. A tile may have 216
    /// points, which rules out 3D kernels larger than 5x5x5.
    WinogradF2,
    /// Winograd's F(4, 3) on every axis with 3 taps. No axis may have more.
    WinogradF4,
    /// Winograd with 2 or 4 outputs in a tile of depth, height and width. The entry of an axis that
    /// is absent or has 1 tap is ignored, and an axis with 5 or 7 taps needs 2.
    WinogradTiles([usize; 3]),
}

impl Algorithm {
    /// `geometry`, computed by this algorithm. The `choices` say what `Auto` means.
    pub(crate) fn apply(
        self,
        choices: Choices,
        geometry: ConvGeometry,
    ) -> Result<ConvGeometry, Problem> {
        let outputs = match self {
            Self::Auto => return Ok((choices.fastest_conv)(&geometry)),
            Self::Gemm => return Ok(geometry),
            Self::WinogradF2 => [2; 3],
            Self::WinogradF4 => [4; 3],
            Self::WinogradTiles(outputs) => outputs,
        };
        geometry.with_winograd(outputs).map_err(|Problem { kind, text }| Problem {
            kind,
            text: format!("{text}; use Algorithm::Auto or Algorithm::Gemm"),
        })
    }

    /// The simplest name for what `geometry` uses.
    pub(crate) fn of(geometry: &ConvGeometry) -> Self {
        match geometry.winograd() {
            None => Self::Gemm,
            Some(tiles) if !tiles.contains(&Tile::Four) => Self::WinogradF2,
            Some(tiles) if tiles.iter().all(|tile| tile.outputs() != 2) => Self::WinogradF4,
            Some(tiles) => Self::WinogradTiles(tiles.map(Tile::outputs)),
        }
    }
}
