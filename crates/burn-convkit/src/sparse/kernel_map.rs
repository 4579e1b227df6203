//! Kernel maps as users see them.

use convkit_geometry::internal;
use convkit_geometry::sparse::{Map, Sites, SparseError, Window};

/// Which input rows each tap of a kernel joins to which output rows.
///
/// Layers make their own. This is for the functions in [`ops`](crate::ops) and
/// [`generic`](crate::generic). A map between site sets is kept with them, so asking again is cheap.
///
/// Taps are numbered with the first axis fastest. Constructors fail if the window does not suit the
/// sites, or an output coordinate would leave the range of `i32`.
#[derive(Clone, Debug)]
pub struct KernelMap {
    pub(crate) map: Map,
    sites: Option<Sites>,
}

impl KernelMap {
    fn between((sites, map): (Sites, Map)) -> Self {
        Self { map, sites: Some(sites) }
    }

    /// The map of a convolution over `sites`. Without a `target`, the window decides the output sites.
    pub fn conv(
        sites: &Sites,
        window: &Window,
        target: Option<&Sites>,
    ) -> Result<Self, SparseError> {
        internal::down(sites, window, target, false).map(Self::between)
    }

    /// The map of a transposed convolution. Without a `target`, every position that a tap reaches
    /// becomes an output site.
    pub fn conv_transpose(
        sites: &Sites,
        window: &Window,
        target: Option<&Sites>,
    ) -> Result<Self, SparseError> {
        internal::up(sites, window, target, false).map(Self::between)
    }

    /// The map of a pool. It is that of [`Self::conv`], except where the kernel size equals the
    /// stride: each output then pools exactly the inputs that are floored to it.
    pub fn pool(
        sites: &Sites,
        window: &Window,
        target: Option<&Sites>,
    ) -> Result<Self, SparseError> {
        internal::down(sites, window, target, true).map(Self::between)
    }

    /// The reverse of [`Self::pool`], as [`Self::conv_transpose`] is of [`Self::conv`].
    pub fn unpool(
        sites: &Sites,
        window: &Window,
        target: Option<&Sites>,
    ) -> Result<Self, SparseError> {
        internal::up(sites, window, target, true).map(Self::between)
    }

    /// A map from one list of `(input row, output row)` for each tap.
    ///
    /// # Errors
    ///
    /// If a pair names a row that does not exist.
    pub fn from_pairs(
        input_rows: usize,
        output_rows: usize,
        taps: &[impl AsRef<[(usize, usize)]> + Sync],
    ) -> Result<Self, SparseError> {
        Map::from_pairs(input_rows, output_rows, taps).map(|map| Self { map, sites: None })
    }

    /// The site of each output row, unless the map was made from pairs.
    pub fn output_sites(&self) -> Option<&Sites> {
        self.sites.as_ref()
    }

    /// The number of output rows.
    pub fn output_rows(&self) -> usize {
        self.map.output_rows()
    }

    /// The number of pairs over all taps. An operator's time is about proportional to it.
    pub fn pair_count(&self) -> usize {
        self.map.pair_count()
    }
}
