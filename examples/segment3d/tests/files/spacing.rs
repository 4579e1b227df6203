//! Scans of any voxel size reach the network at one spacing.

use std::fs;

use ndarray::{Array3, s};

use crate::support::{Folder, Image, assert_mentions, fixture, labels, scan};

fn recorded_spacing(folder: &Folder) -> serde_json::Value {
    let config = fs::read(folder.path("run/config.json")).unwrap();
    serde_json::from_slice::<serde_json::Value>(&config).unwrap()["spacing"].take()
}

/// Each voxel as two along x, of half the width.
fn finer(image: Image) -> Image {
    let (x, y, z) = image.voxels.dim();
    let voxels = Array3::from_shape_fn((2 * x, y, z), |(x, y, z)| image.voxels[[x / 2, y, z]]);
    Image { voxels, ..image }.edited(|header| {
        for row in [&mut header.srow_x, &mut header.srow_y, &mut header.srow_z] {
            row[0] /= 2.0;
        }
    })
}

#[test]
fn the_config_has_the_median_spacing_in_ras_unless_told_otherwise() {
    let folder = Folder::with_cases(4);
    for case in 0..2 {
        folder.write(&format!("images/{case}.nii"), &scan(case).stored_as("SLP"));
    }
    folder.write("images/2.nii", &finer(scan(2)));
    folder.write("labels/2.nii", &finer(labels(2)));
    for (options, expected) in
        [("", "[0.5,1.0,2.0]"), ("--spacing 1.5", "[1.5,1.5,1.5]"), ("--no-resampling", "null")]
    {
        folder.train(options).unwrap();
        assert_eq!(recorded_spacing(&folder).to_string(), expected);
    }
    assert_mentions(&folder.train("--spacing 1,0,1").unwrap_err(), &["must be positive"]);
}

/// The released model, said to be trained at the spacing of the fixture's scan in these units.
fn with_model_of_that_scan() -> (Folder, Image) {
    let folder = Folder::with_released_model();
    let config = r#"{"channels": 1, "classes": 3, "orientation": "RAS", "spacing": [0.5, 1, 2]}"#;
    fs::write(folder.path("released/config.json"), config).unwrap();
    let voxels = Image::read(&fixture("scan.nii.gz")).voxels;
    (folder, Image { voxels, ..scan(0) })
}

fn predicted(folder: &Folder, scan: &Image, options: &str) -> Result<Array3<u8>, String> {
    folder.write("scan.nii", scan);
    folder.run(&format!("predict --model released scan.nii found.nii {options}"))?;
    Ok(Image::read(&folder.path("found.nii")).voxels)
}

#[test]
fn a_finer_scan_gets_the_same_labels_on_its_own_voxels() {
    let (folder, scan) = with_model_of_that_scan();
    let released =
        Image { voxels: Image::read(&fixture("released/labels.nii.gz")).voxels, ..scan.clone() };
    assert!(predicted(&folder, &scan, "").unwrap() == released.voxels);

    let fine = finer(scan).stored_as("ILA");
    let expected = finer(released).stored_as("ILA").voxels;
    let differing = |options| {
        let found = predicted(&folder, &fine, options).unwrap();
        assert_eq!(found.dim(), expected.dim());
        found.iter().zip(&expected).filter(|(found, expected)| found != expected).count()
    };
    // Twice the voxels have a deviation that differs in its fifth digit.
    assert!(differing("") <= 2 && differing("--no-resampling") > 100);
}

#[test]
fn a_header_in_another_unit_is_converted_and_a_wrong_unit_is_named() {
    const METRES: u8 = 1;
    let (folder, scan) = with_model_of_that_scan();
    let scan = Image { voxels: scan.voxels.slice(s![..12, ..12, ..12]).to_owned(), ..scan };
    let mislabelled = scan.clone().edited(|header| header.xyzt_units = METRES);
    let in_metres = mislabelled.clone().edited(|header| {
        for row in [&mut header.srow_x, &mut header.srow_y, &mut header.srow_z] {
            *row = row.map(|length| length / 1e3);
        }
    });
    assert_eq!(predicted(&folder, &in_metres, ""), predicted(&folder, &scan, ""));
    let refusal = predicted(&folder, &mislabelled, "").unwrap_err();
    assert_mentions(&refusal, &["scan.nii", "500 x 1000 x 2000 mm", "--no-resampling"]);
}
