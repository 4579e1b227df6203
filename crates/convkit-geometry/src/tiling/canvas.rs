//! The sums that the windows' results are added to.

use std::ops::Range;

use super::region::Region;

/// Values in the type that they were added in.
#[derive(Debug)]
pub enum Sums {
    /// For results in f32 or a half type.
    Single(Vec<f32>),
    /// For results in f64.
    Double(Vec<f64>),
}

/// Planes of sums over one region: a plane for each channel of each batch item.
#[derive(Debug)]
pub struct Canvas<const N: usize> {
    /// What each plane covers.
    pub region: Region<N>,
    /// One plane after another.
    pub sums: Sums,
}

impl<const N: usize> Canvas<N> {
    /// Zeros, in f64 if `is_double`.
    pub fn new(planes: usize, region: Region<N>, is_double: bool) -> Self {
        let len = planes * region.volume();
        let sums =
            if is_double { Sums::Double(vec![0.0; len]) } else { Sums::Single(vec![0.0; len]) };
        Self { region, sums }
    }

    /// Adds the channels of a window's result to the planes from `first_plane` on, where they meet.
    pub fn add(&mut self, first_plane: usize, window: &Region<N>, values: &[f64]) {
        for (plane, channel) in (first_plane..).zip(values.chunks_exact(window.volume())) {
            let offset = plane * self.region.volume();
            for [own, windows] in self.region.shared_lines(window) {
                self.sums.add(offset + own.start..offset + own.end, &channel[windows]);
            }
        }
    }
}

impl Sums {
    fn add(&mut self, place: Range<usize>, terms: &[f64]) {
        match self {
            Self::Single(sums) => {
                sums[place].iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term as f32)
            }
            Self::Double(sums) => {
                sums[place].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term)
            }
        }
    }
}
