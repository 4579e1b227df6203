//! The padding of a layer, as its config saves it.

use burn::nn::{PaddingConfig1d, PaddingConfig2d};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::sliding::Padding;

/// Padding of depth, height and width: Burn's type of this name, plus unequal sides.
///
/// Burn's type, [`Padding<3>`], `[usize; 3]` and `[(usize, usize); 3]` all convert to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
#[non_exhaustive]
pub enum PaddingConfig3d {
    /// See [`Padding::Same`].
    Same,
    /// None.
    Valid,
    /// The amount on both sides of each axis.
    Explicit(usize, usize, usize),
    /// The amounts before and after each axis.
    Asymmetric([(usize, usize); 3]),
}

impl From<burn::nn::PaddingConfig3d> for PaddingConfig3d {
    fn from(padding: burn::nn::PaddingConfig3d) -> Self {
        match padding {
            burn::nn::PaddingConfig3d::Same => Self::Same,
            burn::nn::PaddingConfig3d::Valid => Self::Valid,
            burn::nn::PaddingConfig3d::Explicit(depth, height, width) => {
                Self::Explicit(depth, height, width)
            }
        }
    }
}

impl From<[usize; 3]> for PaddingConfig3d {
    fn from([depth, height, width]: [usize; 3]) -> Self {
        Self::Explicit(depth, height, width)
    }
}

impl From<[(usize, usize); 3]> for PaddingConfig3d {
    fn from(amounts: [(usize, usize); 3]) -> Self {
        Self::Asymmetric(amounts)
    }
}

impl From<PaddingConfig3d> for Padding<3> {
    fn from(padding: PaddingConfig3d) -> Self {
        match padding {
            PaddingConfig3d::Same => Self::Same,
            PaddingConfig3d::Valid => Self::Valid,
            PaddingConfig3d::Explicit(depth, height, width) => [depth, height, width].into(),
            PaddingConfig3d::Asymmetric(amounts) => amounts.into(),
        }
    }
}

impl From<PaddingConfig2d> for Padding<2> {
    fn from(padding: PaddingConfig2d) -> Self {
        match padding {
            PaddingConfig2d::Same => Self::Same,
            PaddingConfig2d::Valid => Self::Valid,
            PaddingConfig2d::Explicit(top, left, bottom, right) => {
                [(top, bottom), (left, right)].into()
            }
        }
    }
}

impl From<PaddingConfig1d> for Padding<1> {
    fn from(padding: PaddingConfig1d) -> Self {
        match padding {
            PaddingConfig1d::Same => Self::Same,
            PaddingConfig1d::Valid => Self::Valid,
            PaddingConfig1d::Explicit(before, after) => [(before, after)].into(),
        }
    }
}

impl From<Padding<3>> for PaddingConfig3d {
    fn from(padding: Padding<3>) -> Self {
        match padding {
            Padding::Same => Self::Same,
            Padding::Valid => Self::Valid,
            Padding::Explicit(amounts) => Self::Asymmetric(amounts),
        }
    }
}

impl From<Padding<2>> for PaddingConfig2d {
    fn from(padding: Padding<2>) -> Self {
        match padding {
            Padding::Same => Self::Same,
            Padding::Valid => Self::Valid,
            Padding::Explicit([(top, bottom), (left, right)]) => {
                Self::Explicit(top, left, bottom, right)
            }
        }
    }
}

impl From<Padding<1>> for PaddingConfig1d {
    fn from(padding: Padding<1>) -> Self {
        match padding {
            Padding::Same => Self::Same,
            Padding::Valid => Self::Valid,
            Padding::Explicit([(before, after)]) => Self::Explicit(before, after),
        }
    }
}

impl From<burn::nn::PaddingConfig3d> for Padding<3> {
    fn from(padding: burn::nn::PaddingConfig3d) -> Self {
        PaddingConfig3d::from(padding).into()
    }
}

impl Serialize for PaddingConfig3d {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for PaddingConfig3d {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(
            untagged,
            expecting = "padding: Same, Valid, Explicit, Asymmetric, or three amounts"
        )]
        enum Saved {
            Named(#[serde(with = "PaddingConfig3d")] PaddingConfig3d),
            /// As Burn's transposed layer saves it.
            Amounts([usize; 3]),
        }
        Ok(match Saved::deserialize(deserializer)? {
            Saved::Named(padding) => padding,
            Saved::Amounts(amounts) => amounts.into(),
        })
    }
}
