//! The 48 ways to store a volume's axes, and turning a volume from one to another.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use burn::serde::{Deserialize, Serialize};
use ndarray::{Array4, Axis};

/// For each axis of the world, the letter of its positive end and of its negative one.
const LETTERS: [[char; 2]; 3] = [['R', 'L'], ['A', 'P'], ['S', 'I']];

/// Where the index of a stored axis grows towards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Direction {
    /// 0 is left to right, 1 is posterior to anterior, 2 is inferior to superior.
    pub world_axis: usize,
    pub reversed: bool,
}

/// Written as nibabel's axis codes: in `LPS` the indices grow to the left, posterior and superior.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(crate = "burn::serde", try_from = "String", into = "String")]
pub struct Orientation(pub [Direction; 3]);

/// The stored axis that an axis of another orientation comes from.
pub struct Source {
    pub axis: usize,
    pub flipped: bool,
}

impl Orientation {
    pub const RAS: Self = Self([
        Direction { world_axis: 0, reversed: false },
        Direction { world_axis: 1, reversed: false },
        Direction { world_axis: 2, reversed: false },
    ]);

    /// For each axis of `target`.
    pub fn sources(self, target: Self) -> [Source; 3] {
        target.0.map(|wanted| {
            let axis = self.0.iter().position(|own| own.world_axis == wanted.world_axis);
            let axis = axis.expect("an orientation has each axis of the world");
            Source { axis, flipped: self.0[axis].reversed != wanted.reversed }
        })
    }

    /// `values`, which are `[channel, x, y, z]` in this orientation, as `target` stores them.
    pub fn turn<T: Clone>(self, values: Array4<T>, target: Self) -> Array4<T> {
        let sources = self.sources(target);
        let [x, y, z] = sources.each_ref().map(|source| source.axis + 1);
        let mut turned = values.permuted_axes([0, x, y, z]);
        for (axis, source) in sources.iter().enumerate() {
            if source.flipped {
                turned.invert_axis(Axis(axis + 1));
            }
        }
        in_file_order(turned)
    }
}

/// With x fastest in memory. Sums follow the memory, so this makes a scan's mean and deviation
/// the same to the last bit however its file was stored.
fn in_file_order<T: Clone>(values: Array4<T>) -> Array4<T> {
    const SWAP_X_AND_Z: [usize; 4] = [0, 3, 2, 1];
    let mut swapped = values.permuted_axes(SWAP_X_AND_Z);
    if !swapped.is_standard_layout() {
        swapped = swapped.as_standard_layout().into_owned();
    }
    swapped.permuted_axes(SWAP_X_AND_Z)
}

impl Direction {
    fn from_letter(letter: char) -> Option<Self> {
        let letter = letter.to_ascii_uppercase();
        let world_axis = LETTERS.iter().position(|ends| ends.contains(&letter))?;
        Some(Self { world_axis, reversed: letter == LETTERS[world_axis][1] })
    }
}

impl FromStr for Orientation {
    type Err = Error;

    fn from_str(code: &str) -> Result<Self> {
        let directions: Option<Vec<_>> = code.chars().map(Direction::from_letter).collect();
        let has_each_axis = |found: &[Direction; 3]| {
            (0..3).all(|axis| found.iter().any(|direction| direction.world_axis == axis))
        };
        let directions = directions.and_then(|found| found.try_into().ok()).filter(has_each_axis);
        directions.map(Self).with_context(|| {
            format!("{code:?} is no orientation: it needs one each of R or L, A or P, and S or I")
        })
    }
}

impl fmt::Display for Orientation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let letter = |to: &Direction| LETTERS[to.world_axis][usize::from(to.reversed)];
        formatter.write_str(&self.0.iter().map(letter).collect::<String>())
    }
}

impl TryFrom<String> for Orientation {
    type Error = Error;

    fn try_from(code: String) -> Result<Self> {
        code.parse()
    }
}

impl From<Orientation> for String {
    fn from(orientation: Orientation) -> Self {
        orientation.to_string()
    }
}

#[test]
fn a_code_names_each_axis_once() {
    assert_eq!("ras".parse::<Orientation>().unwrap(), Orientation::RAS);
    assert_eq!("IpL".parse::<Orientation>().unwrap().to_string(), "IPL");
    for code in ["", "RA", "RASR", "RLS", "XYZ"] {
        assert!(code.parse::<Orientation>().is_err(), "{code}");
    }
}
