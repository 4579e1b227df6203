//! The program, run as a user would on small NIfTI files.

use std::fs;
use std::path::Path;
use std::process::Command;

use ndarray::Array3;
use nifti::writer::WriterOptions;
use nifti::{IntoNdArray, NiftiHeader, NiftiObject, ReaderOptions};
use tempfile::TempDir;

fn header() -> NiftiHeader {
    NiftiHeader {
        pixdim: [1.0, 0.5, 0.7, 2.0, 1.0, 1.0, 1.0, 1.0],
        srow_x: [-0.5, 0.0, 0.0, 12.0],
        sform_code: 1,
        ..Default::default()
    }
}

fn labels(size: [usize; 3]) -> Array3<u8> {
    Array3::from_shape_fn(size, |(x, y, z)| u8::from((2..6).contains(&x) && y < 4 && z > 1))
}

/// Five scans that differ in size, type and compression, among stray files.
fn dataset() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: String| folder.path().join(name);
    for kind in ["images", "labels"] {
        fs::create_dir(path(kind.into())).unwrap();
        fs::write(path(format!("{kind}/._0.nii.gz")), "resource fork").unwrap();
        fs::write(path(format!("{kind}/notes.txt")), "notes").unwrap();
    }
    for i in 0..5 {
        let labels = labels([7 + i, 9, 6]);
        let header = header();
        let image = WriterOptions::new(path(format!("images/{i}.{}", ["nii", "nii.gz"][i % 2])))
            .reference_header(&header);
        match i % 3 {
            0 => image.write_nifti(&labels.mapv(|class| 900 * i16::from(class) - 400)),
            1 => {
                image.write_nifti(&labels.mapv(|class| if class > 0 { 0.25f32 } else { f32::NAN }))
            }
            _ => image.write_nifti(&labels),
        }
        .unwrap();
        WriterOptions::new(path(format!("labels/{i}.nii.gz")))
            .reference_header(&header)
            .write_nifti(&labels.mapv(f64::from))
            .unwrap();
    }
    folder
}

fn run(folder: &Path, arguments: &str) -> Result<String, String> {
    convkit_harness::testing::run(Command::new(env!("CARGO_BIN_EXE_segment3d")), folder, arguments)
}

#[test]
fn a_trained_network_segments_a_scan_in_its_own_geometry() {
    let data = dataset();
    let folder = data.path();
    run(folder, "--data . --out run --epochs 15").unwrap();
    let summary: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.join("run/summary.json")).unwrap()).unwrap();
    assert!(summary["dice"].as_f64().unwrap() > 0.95 && summary["step_ms"].is_f64(), "{summary}");
    assert!(image::open(folder.join("run/slices.png")).unwrap().width() > 600);

    run(folder, "predict --model run images/3.nii.gz found.nii.gz --backend ndarray").unwrap();
    let found = ReaderOptions::new().read_file(folder.join("found.nii.gz")).unwrap();
    assert_eq!((found.header().pixdim, found.header().srow_x), (header().pixdim, header().srow_x));
    assert_eq!(found.into_volume().into_ndarray::<u8>().unwrap(), labels([10, 9, 6]).into_dyn());

    assert!(
        run(folder, "predict --model run images/0.nii ./images/0.nii")
            .unwrap_err()
            .contains("would overwrite")
    );
    fs::write(folder.join("run/config.json"), r#"{"channels": 1, "classes": 5}"#).unwrap();
    assert!(
        run(folder, "predict --model run images/0.nii found.nii")
            .unwrap_err()
            .contains("head.weight has shape [2, 16, 1, 1, 1]")
    );
}

#[test]
fn a_bad_label_file_is_named() {
    let data = dataset();
    let path = data.path().join("labels/1.nii.gz");
    let assert_refused = |cause: &str| {
        let error = run(data.path(), "--data .").unwrap_err();
        assert!(error.contains("labels/1.nii.gz") && error.contains(cause), "{error}");
    };
    WriterOptions::new(&path).write_nifti(&labels([8, 9, 5])).unwrap();
    assert_refused("is [8, 9, 5] voxels, but ./images/1.nii.gz is [8, 9, 6]");
    WriterOptions::new(&path).write_nifti(&Array3::from_elem([8, 9, 6], 0.5f32)).unwrap();
    assert_refused("holds the label 0.5");
    fs::write(&path, "not a volume").unwrap();
    assert_refused("as a NIfTI-1 volume");
    fs::remove_file(&path).unwrap();
    assert_refused("is missing");
}

#[test]
fn a_run_that_is_killed_resumes_to_the_same_bits() {
    let data = dataset();
    let program = || Command::new(env!("CARGO_BIN_EXE_segment3d"));
    let arguments = "--data . --epochs 6 --patch 4,8,8 --patches 2 --batch 3";
    convkit_harness::testing::assert_resumes_exactly(program, data.path(), arguments);
}
