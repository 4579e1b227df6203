//! Labels are laid onto their scan by the two affines.

use std::fs;

use nifti::NiftiHeader;

use crate::support::{Folder, assert_mentions, clean_weights, labels, orientations, scan};

fn recorded_orientation(folder: &Folder) -> serde_json::Value {
    let config = fs::read(folder.path("run/config.json")).unwrap();
    serde_json::from_slice::<serde_json::Value>(&config).unwrap()["orientation"].take()
}

#[test]
fn scans_and_labels_in_all_48_orientations_train_the_same_network() {
    // The last fifth is for testing, so 48 of 60 reach the weights.
    let folder = Folder::with_cases(60);
    let mut names: Vec<_> = (0..60u64).collect();
    names.sort_by_key(u64::to_string);
    let codes = orientations();
    for (index, &case) in names[..48].iter().enumerate() {
        folder.write(&format!("images/{case}.nii"), &scan(case).stored_as(&codes[index]));
        let other = &codes[(7 * index + 5) % 48];
        folder.write(&format!("labels/{case}.nii"), &labels(case).stored_as(other));
    }
    assert_eq!(folder.train("").unwrap(), "");
    assert!(folder.weights() == clean_weights(60));
    assert_eq!(recorded_orientation(&folder), "RAS");
    assert_eq!(folder.run("predict --model run images/0.nii found.nii").unwrap(), "");
}

#[test]
fn labels_on_another_grid_are_refused_unless_paired_as_stored() {
    let folder = Folder::with_cases(2);
    let good = labels(0).header;
    let straight = NiftiHeader {
        srow_x: [0.5, 0.0, 0.0, 12.3],
        srow_y: [0.0, 1.0, 0.0, -40.7],
        ..good.clone()
    };
    let with_z = |srow_z| NiftiHeader { srow_z, ..good.clone() };
    for (header, cause) in [
        (with_z([0.0, 0.0, 2.0, 5.3]), "the origin is [12.300, -40.700, 5.300]"),
        (with_z([0.0, 0.0, 2.1, 5.1]), "the voxel spacing is [0.5000, 1.0000, 2.1000]"),
        // Mirrored about the first slice, so that it covers other slices.
        (with_z([0.0, 0.0, -2.0, 5.1]), "the origin is"),
        (straight, "differ in direction by 36.87 degrees"),
    ] {
        folder.write("labels/0.nii", &labels(0).edited(|own| *own = header));
        let error = folder.train("").unwrap_err();
        assert_mentions(&error, &["labels/0.nii", cause, "--pair-as-stored"]);
    }
    assert_eq!(folder.train("--pair-as-stored").unwrap(), "");
    assert!(folder.weights() == clean_weights(2));
}

#[test]
fn pairing_as_stored_still_turns_labels_that_are_on_their_scans_grid() {
    let folder = Folder::with_cases(3);
    folder.write("labels/0.nii", &labels(0).stored_as("LPS"));
    folder.write("labels/1.nii", &labels(1).edited(|own| own.srow_z[2] = -2.0));
    assert_eq!(folder.train("--pair-as-stored").unwrap(), "");
    assert!(folder.weights() == clean_weights(3));
}

#[test]
fn labels_with_an_unusable_affine_are_paired_as_stored_with_a_warning() {
    let folder = Folder::with_cases(2);
    folder.write("labels/0.nii", &labels(0).edited(|own| own.srow_z = [0.0; 4]));
    let warnings = ["its sform does not span", "paired ./labels/0.nii"];
    assert_mentions(&folder.train("").unwrap(), &warnings);
    assert!(folder.weights() == clean_weights(2));
}

#[test]
fn a_header_that_was_rounded_is_on_the_same_grid() {
    let folder = Folder::with_cases(2);
    folder.write("labels/0.nii", &labels(0).edited(|own| own.srow_z = [0.0, 1e-5, 2.0001, 5.101]));
    assert_eq!(folder.train("").unwrap(), "");
    assert!(folder.weights() == clean_weights(2));
}

#[test]
fn where_only_one_side_has_an_orientation_they_are_paired_as_stored_with_a_warning() {
    let clean = clean_weights(2);
    let folder = Folder::with_cases(2);
    let warning = ["paired ./labels/0.nii", "voxel by voxel", "--pair-as-stored"];
    folder.write("images/0.nii", &scan(0).stored_as("PIL"));
    folder.write("labels/0.nii", &labels(0).stored_as("PIL").unoriented());
    assert_mentions(&folder.train("").unwrap(), &warning);
    assert!(folder.weights() == clean);

    folder.write("images/0.nii", &scan(0).unoriented());
    folder.write("labels/0.nii", &labels(0));
    assert_mentions(&folder.train("").unwrap(), &warning);
    assert!(folder.weights() == clean);

    folder.write("images/0.nii", &scan(0).stored_as("PIL").unoriented());
    assert_eq!(folder.train("--assume-orientation PIL").unwrap(), "");
    assert!(folder.weights() == clean);
}

#[test]
fn a_model_records_an_orientation_only_if_one_was_known() {
    let folder = Folder::new();
    for case in 0..2 {
        folder.write(&format!("images/{case}.nii"), &scan(case).stored_as("LPS").unoriented());
        folder.write(&format!("labels/{case}.nii"), &labels(case).stored_as("LPS").unoriented());
    }
    assert_mentions(&folder.train("").unwrap(), &["no orientation in ./images/0.nii and 1 more"]);
    assert!(recorded_orientation(&folder).is_null());

    assert_eq!(folder.train("--assume-orientation LPS").unwrap(), "");
    assert_eq!(recorded_orientation(&folder), "RAS");
    assert!(folder.weights() == clean_weights(2));
}
