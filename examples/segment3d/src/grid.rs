//! Where a file's voxels lie in the world.

use anyhow::{Result, ensure};
use nifti::NiftiHeader;

use crate::orientation::{Direction, Orientation};

type Vector = [f64; 3];

/// How far two grids may be apart, in voxels. Headers hold f32, and tools round them differently.
const TOLERANCE: f64 = 0.05;

/// Turned by some hundredths of a degree, so that a scan tilted by exactly 45 degrees gets the same
/// axes however it was stored.
const WORLD_AXES: [Vector; 3] = [[1.0, 3e-4, 5e-4], [-3e-4, 1.0, 7e-4], [-5e-4, -7e-4, 1.0]];

#[derive(Clone, Copy, Debug)]
pub struct Grid {
    size: [usize; 3],
    /// From a voxel to the next, along each stored axis.
    steps: [Vector; 3],
    /// The centre of the first voxel.
    origin: Vector,
}

impl Grid {
    /// By the sform if it is usable, else by the qform. Nothing if neither is.
    pub fn of(header: &NiftiHeader) -> Option<Self> {
        Self::stated(header).find_map(Result::ok)
    }

    /// Why the form that the header puts first cannot be used, if it cannot.
    pub fn fault(header: &NiftiHeader) -> Option<String> {
        Self::stated(header).next()?.err().map(|error| error.to_string())
    }

    /// The forms that the header claims to have, in nibabel's order.
    fn stated(header: &NiftiHeader) -> impl Iterator<Item = Result<Self>> {
        let is_set = |code: i16| (1..=5).contains(&code);
        let sform = is_set(header.sform_code).then(|| Self::from_sform(header).checked("sform"));
        let qform = is_set(header.qform_code).then(|| Self::from_qform(header)?.checked("qform"));
        sform.into_iter().chain(qform)
    }

    fn checked(self, form: &str) -> Result<Self> {
        let mut numbers = self.steps.as_flattened().iter().chain(&self.origin);
        ensure!(numbers.all(|number| number.is_finite()), "its {form} holds NaN or infinity");
        // A step of length 0 gives NaN, which fails too.
        let [x, y, z] = self.steps.map(unit);
        ensure!(dot(x, cross(y, z)).abs() > 1e-3, "its {form} does not span three dimensions");
        Ok(self)
    }

    fn from_sform(header: &NiftiHeader) -> Self {
        let rows = [header.srow_x, header.srow_y, header.srow_z];
        let column = |index: usize| rows.map(|row| f64::from(row[index]));
        Self { size: size(header), steps: [0, 1, 2].map(column), origin: column(3) }
    }

    fn from_qform(header: &NiftiHeader) -> Result<Self> {
        let rotation = rotated_axes(header)?;
        // As in nibabel, a voxel size counts without its sign, and 0 stands for 1.
        let mut spacing = [1, 2, 3].map(|axis| match header.pixdim[axis] {
            0.0 => 1.0,
            width => f64::from(width.abs()),
        });
        // A rotation cannot mirror, so the field called qfac says whether to.
        if header.pixdim[0] == -1.0 {
            spacing[2] = -spacing[2];
        }
        Ok(Self {
            size: size(header),
            steps: [0, 1, 2].map(|axis| scaled(rotation[axis], spacing[axis])),
            origin: [header.quatern_x, header.quatern_y, header.quatern_z].map(f64::from),
        })
    }

    /// The nearest one, for an oblique grid: the stored axis closest to a world axis chooses first.
    pub fn orientation(&self) -> Orientation {
        let cosine = |(axis, world): (usize, usize)| dot(unit(self.steps[axis]), WORLD_AXES[world]);
        let mut open: Vec<_> = (0..9).map(|pair| (pair / 3, pair % 3)).collect();
        open.sort_by(|&a, &b| cosine(a).abs().total_cmp(&cosine(b).abs()));
        let mut directions = Orientation::RAS.0;
        while let Some((axis, world_axis)) = open.pop() {
            directions[axis] = Direction { world_axis, reversed: cosine((axis, world_axis)) < 0.0 };
            open.retain(|pair| pair.0 != axis && pair.1 != world_axis);
        }
        Orientation(directions)
    }

    /// From a voxel to the next along each stored axis, in the header's unit.
    pub fn spacing(&self) -> [f64; 3] {
        self.steps.map(length)
    }

    /// The same voxels, stored in the orientation `target`.
    pub fn turned(&self, target: Orientation) -> Self {
        let mut turned = *self;
        for (axis, source) in self.orientation().sources(target).into_iter().enumerate() {
            turned.size[axis] = self.size[source.axis];
            turned.steps[axis] = self.steps[source.axis];
            if source.flipped {
                turned.origin = sum(turned.origin, turned.span(axis));
                turned.steps[axis] = scaled(turned.steps[axis], -1.0);
            }
        }
        turned
    }

    /// Fails with what differs, unless each voxel lies on that of `other` with the same index.
    pub fn require_same_place(&self, other: &Self) -> Result<()> {
        let allowed = TOLERANCE * other.spacing().into_iter().fold(f64::INFINITY, f64::min);
        for axis in 0..3 {
            ensure!(
                (length(self.span(axis)) - length(other.span(axis))).abs() <= allowed,
                "the voxel spacing is {:.4?}, not {:.4?}",
                self.spacing(),
                other.spacing()
            );
        }
        for axis in 0..3 {
            let cosine = dot(unit(self.steps[axis]), unit(other.steps[axis]));
            ensure!(
                distance(self.span(axis), other.span(axis)) <= allowed,
                "the axes differ in direction by {:.2} degrees",
                cosine.min(1.0).acos().to_degrees()
            );
        }
        ensure!(
            distance(self.origin, other.origin) <= allowed,
            "the origin is {:.3?}, not {:.3?}",
            self.origin,
            other.origin
        );
        Ok(())
    }

    /// From the first voxel to the last along an axis.
    fn span(&self, axis: usize) -> Vector {
        scaled(self.steps[axis], self.size[axis] as f64 - 1.0)
    }
}

fn size(header: &NiftiHeader) -> [usize; 3] {
    [1, 2, 3].map(|axis| header.dim[axis].into())
}

/// The columns of the qform's rotation. The header leaves out `a` of its unit quaternion.
fn rotated_axes(header: &NiftiHeader) -> Result<[Vector; 3]> {
    let stored = [header.quatern_b, header.quatern_c, header.quatern_d].map(f64::from);
    let a_squared = 1.0 - dot(stored, stored);
    ensure!(a_squared > -1e-4, "the quaternion of its qform is no rotation");
    // The root would blow up the rounding of a half turn, where `a` is 0.
    let a = if a_squared < 3.0 * f64::from(f32::EPSILON) { 0.0 } else { a_squared.sqrt() };
    let [b, c, d] = stored;
    Ok([
        [a * a + b * b - c * c - d * d, 2.0 * (b * c + a * d), 2.0 * (b * d - a * c)],
        [2.0 * (b * c - a * d), a * a + c * c - b * b - d * d, 2.0 * (c * d + a * b)],
        [2.0 * (b * d + a * c), 2.0 * (c * d - a * b), a * a + d * d - b * b - c * c],
    ]
    .map(unit))
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

fn sum(a: Vector, b: Vector) -> Vector {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}

fn scaled(vector: Vector, factor: f64) -> Vector {
    vector.map(|part| part * factor)
}

fn length(vector: Vector) -> f64 {
    dot(vector, vector).sqrt()
}

fn unit(vector: Vector) -> Vector {
    scaled(vector, 1.0 / length(vector))
}

fn distance(a: Vector, b: Vector) -> f64 {
    length(sum(a, scaled(b, -1.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One grid in all 48 orientations, as nibabel's headers with both forms, and their axis codes.
    fn headers(tilt: &str) -> Vec<(NiftiHeader, String)> {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/headers");
        let bytes = std::fs::read(format!("{folder}/{tilt}.bin")).unwrap();
        assert_eq!(bytes.len(), 48 * 348);
        let headers = bytes.chunks(348).map(|bytes| NiftiHeader::from_reader(bytes).unwrap());
        let code = |header: &NiftiHeader| String::from_utf8(header.descrip[..3].into()).unwrap();
        headers.map(|header| (header.clone(), code(&header))).collect()
    }

    fn by_sform_and_by_qform(header: &NiftiHeader) -> [Grid; 2] {
        let without_sform = NiftiHeader { sform_code: 0, ..header.clone() };
        [header, &without_sform].map(|header| Grid::of(header).unwrap())
    }

    #[test]
    fn both_forms_give_the_orientation_that_nibabel_does() {
        for (header, code) in [headers("straight"), headers("oblique")].concat() {
            for grid in by_sform_and_by_qform(&header) {
                assert_eq!(grid.orientation().to_string(), code);
            }
        }
    }

    #[test]
    fn every_way_to_store_a_grid_turns_into_the_same_one() {
        for tilt in ["straight", "oblique", "diagonal"] {
            let headers = headers(tilt);
            let first = Grid::of(&headers[0].0).unwrap().turned(Orientation::RAS);
            for grid in headers.iter().flat_map(|(header, _)| by_sform_and_by_qform(header)) {
                let turned = grid.turned(Orientation::RAS);
                assert_eq!(turned.size, first.size, "{tilt}");
                turned.require_same_place(&first).unwrap();
            }
        }
    }

    #[test]
    fn a_qform_with_careless_fields_is_read_as_nibabel_does() {
        let pixdim = [0.0, -2.0, 0.0, 3.0, 0.0, 0.0, 0.0, 0.0];
        let header = NiftiHeader { sform_code: 99, pixdim, ..Default::default() };
        let steps = Grid::of(&header).unwrap().steps;
        assert_eq!(steps, [[2.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 3.0]]);
    }
}
