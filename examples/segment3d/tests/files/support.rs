//! Volumes in any orientation, and a folder to run the program in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use convkit_harness::testing::weights_without_ids;
use ndarray::Array3;
use nifti::writer::WriterOptions;
use nifti::{IntoNdArray, NiftiHeader, NiftiObject, ReaderOptions};
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_segment3d");

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// All 48.
pub fn orientations() -> Vec<String> {
    let mut codes = Vec::new();
    for order in ["RAS", "RSA", "ARS", "ASR", "SRA", "SAR"] {
        for (x, y, z) in (0..8).map(|flips| (flips & 1, flips >> 1 & 1, flips >> 2)) {
            let code = order.replace('R', ["R", "L"][x]).replace('A', ["A", "P"][y]);
            codes.push(code.replace('S', ["S", "I"][z]));
        }
    }
    codes
}

#[derive(Clone)]
pub struct Image {
    pub voxels: Array3<u8>,
    pub header: NiftiHeader,
}

impl Image {
    pub fn read(path: &Path) -> Self {
        let file = ReaderOptions::new().read_file(path).unwrap();
        let header = file.header().clone();
        let voxels = file.into_volume().into_ndarray::<u8>().unwrap();
        Self { voxels: voxels.into_dimensionality().unwrap(), header }
    }

    /// This image, which is in RAS, stored in the orientation `code` with an sform to match.
    pub fn stored_as(&self, code: &str) -> Self {
        let letters: Vec<_> = code.chars().map(|letter| "RLAPSI".find(letter).unwrap()).collect();
        let source = [0, 1, 2].map(|axis| letters[axis] / 2);
        let size = source.map(|axis| self.voxels.shape()[axis]);
        let old_index = |index: [usize; 3]| {
            let mut old = [0; 3];
            for axis in 0..3 {
                old[source[axis]] = [index[axis], size[axis] - 1 - index[axis]][letters[axis] % 2];
            }
            old
        };
        let new_row = |row: [f32; 4]| {
            let [x, y, z] =
                [0, 1, 2].map(|axis| row[source[axis]] * [1.0, -1.0][letters[axis] % 2]);
            let first = old_index([0; 3]);
            [x, y, z, row[3] + (0..3).map(|axis| row[axis] * first[axis] as f32).sum::<f32>()]
        };
        Self {
            voxels: Array3::from_shape_fn(size, |index| self.voxels[old_index(index.into())]),
            header: NiftiHeader {
                srow_x: new_row(self.header.srow_x),
                srow_y: new_row(self.header.srow_y),
                srow_z: new_row(self.header.srow_z),
                ..self.header.clone()
            },
        }
    }

    pub fn edited(mut self, edit: impl FnOnce(&mut NiftiHeader)) -> Self {
        edit(&mut self.header);
        self
    }

    pub fn unoriented(self) -> Self {
        Self { header: NiftiHeader { sform_code: 0, qform_code: 0, ..self.header }, ..self }
    }
}

/// A small scan in RAS, tilted by 37 degrees, that no flip or swap of axes leaves as it was.
pub fn scan(seed: u64) -> Image {
    let mut rng = fastrand::Rng::with_seed(seed);
    let header = NiftiHeader {
        sform_code: 1,
        qform_code: 0,
        srow_x: [0.4, -0.6, 0.0, 12.3],
        srow_y: [0.3, 0.8, 0.0, -40.7],
        srow_z: [0.0, 0.0, 2.0, 5.1],
        ..Default::default()
    };
    // A cube, so that a wrong order of axes cannot be told by the size.
    Image { voxels: Array3::from_shape_simple_fn([6; 3], || rng.u8(..)), header }
}

pub fn labels(seed: u64) -> Image {
    let scan = scan(seed);
    Image { voxels: scan.voxels.mapv(|value| value / 100), ..scan }
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// `images/N.nii` and `labels/N.nii`, in RAS.
    pub fn with_cases(count: u64) -> Self {
        let folder = Self::new();
        for case in 0..count {
            folder.write(&format!("images/{case}.nii"), &scan(case));
            folder.write(&format!("labels/{case}.nii"), &labels(case));
        }
        folder
    }

    /// With the model folder that ab846f0 saved as `released`.
    pub fn with_released_model() -> Self {
        let folder = Self::new();
        fs::create_dir(folder.path("released")).unwrap();
        for name in ["released/config.json", "released/weights.mpk"] {
            fs::copy(fixture(name), folder.path(name)).unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, image: &Image) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        WriterOptions::new(path)
            .reference_header(&image.header)
            .write_nifti(&image.voxels)
            .unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// The error output, as `Ok` if the program succeeded.
    pub fn run(&self, arguments: &str) -> Result<String, String> {
        let mut program = Command::new(PROGRAM);
        program.current_dir(self.0.path()).args(arguments.split_whitespace());
        let output = program.output().unwrap();
        let text = String::from_utf8_lossy(&output.stderr).replace('\\', "/");
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    /// What the program prints, or its error output if it fails.
    pub fn printed(&self, arguments: &str) -> Result<String, String> {
        convkit_harness::testing::run(Command::new(PROGRAM), self.0.path(), arguments)
    }

    /// For one epoch, into `run`. Gives the warnings.
    pub fn train(&self, options: &str) -> Result<String, String> {
        self.run(&format!("--data . --epochs 1 --out run {options}"))
    }

    /// Equal for two runs only if the same numbers reached the network.
    pub fn weights(&self) -> Vec<u8> {
        weights_without_ids(&self.path("run"))
    }
}

/// Of a run on [`Folder::with_cases`].
pub fn clean_weights(cases: u64) -> Vec<u8> {
    let folder = Folder::with_cases(cases);
    assert_eq!(folder.train("").unwrap(), "");
    folder.weights()
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in: {text}");
}
