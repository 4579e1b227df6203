//! A scan gets the same labels however it is stored, from the model folder that ab846f0 saved.

use std::fs;
use std::io::Read;

use flate2::read::GzDecoder;
use nifti::NiftiHeader;

use crate::support::{Folder, Image, assert_mentions, fixture, orientations};

fn scan() -> Image {
    Image::read(&fixture("scan.nii.gz"))
}

fn released_labels() -> Image {
    Image::read(&fixture("released/labels.nii.gz"))
}

/// The labels, and the warnings.
fn predict(folder: &Folder, scan: &str, options: &str) -> (Image, String) {
    let arguments = format!("predict --model released {scan} found.nii.gz {options}");
    let warnings = folder.run(&arguments).unwrap();
    (Image::read(&folder.path("found.nii.gz")), warnings)
}

fn geometry(header: &NiftiHeader) -> impl PartialEq + std::fmt::Debug {
    let sform = (header.sform_code, header.srow_x, header.srow_y, header.srow_z);
    let rotation = [header.quatern_b, header.quatern_c, header.quatern_d];
    let offset = [header.quatern_x, header.quatern_y, header.quatern_z];
    (sform, header.qform_code, rotation, offset, header.pixdim, header.xyzt_units)
}

fn with_files_by_nibabel() -> Folder {
    let folder = Folder::with_released_model();
    for entry in fs::read_dir(fixture("variants")).unwrap() {
        let entry = entry.unwrap();
        fs::copy(entry.path(), folder.path("").join(entry.file_name())).unwrap();
    }
    folder
}

#[test]
fn a_scan_in_ras_gets_the_very_file_that_the_release_wrote() {
    let folder = Folder::with_released_model();
    fs::copy(fixture("scan.nii.gz"), folder.path("scan.nii.gz")).unwrap();
    folder.run("predict --model released scan.nii.gz FOUND.NII").unwrap();
    let released = fs::File::open(fixture("released/labels.nii.gz")).unwrap();
    let mut expected = Vec::new();
    GzDecoder::new(released).read_to_end(&mut expected).unwrap();
    assert!(fs::read(folder.path("FOUND.NII")).unwrap() == expected);
}

#[test]
fn all_48_orientations_get_the_released_labels_in_their_own_geometry() {
    let folder = Folder::with_released_model();
    for code in orientations() {
        let scan = scan().stored_as(&code);
        folder.write("scan.nii", &scan);
        let (found, warnings) = predict(&folder, "scan.nii", "");
        assert!(found.voxels == released_labels().stored_as(&code).voxels, "{code}");
        assert_eq!(geometry(&found.header), geometry(&scan.header), "{code}");
        assert_mentions(&warnings, &["RAS is assumed", "--model-orientation"]);
        assert_eq!(warnings.lines().count(), 1);
    }
}

#[test]
fn files_by_nibabel_get_the_released_labels_in_their_own_geometry() {
    let folder = with_files_by_nibabel();
    for name in [
        "LPS-qform.nii.gz",
        "ASL-oblique-qform.nii.gz",
        "PIR-other-qform.nii.gz",
        "SLA-big-4d.nii.gz",
        "LAS-pair.hdr",
        "LAS-pair.img",
        "IRP-pair.img.gz",
    ] {
        let (found, _) = predict(&folder, name, "");
        assert!(found.voxels == released_labels().stored_as(&name[..3]).voxels, "{name}");
        let header = NiftiHeader::from_file(folder.path(&name.replace(".img", ".hdr"))).unwrap();
        assert_eq!(geometry(&found.header), geometry(&header), "{name}");
    }
}

#[test]
fn a_scan_without_an_orientation_is_taken_as_stored_unless_one_is_stated() {
    let folder = with_files_by_nibabel();
    let (found, warnings) = predict(&folder, "RAS-unoriented.nii.gz", "");
    assert!(found.voxels == released_labels().voxels);
    assert_mentions(
        &warnings,
        &["no orientation in RAS-unoriented.nii.gz", "--assume-orientation"],
    );

    let options = "--assume-orientation LAS --model-orientation RAS";
    let (found, warnings) = predict(&folder, "LAS-analyze.hdr.gz", options);
    assert!(found.voxels == released_labels().stored_as("LAS").voxels);
    assert_eq!((found.header.sform_code, found.header.qform_code), (0, 0));
    assert_eq!(warnings, "");

    // A header that has an orientation is believed.
    let (found, _) = predict(&folder, "LPS-qform.nii.gz", options);
    assert!(found.voxels == released_labels().stored_as("LPS").voxels);
}

#[test]
fn the_orientation_of_a_model_can_be_stated_or_recorded() {
    // The voxels that the network knows, said to be in SLA and then stored in RAS.
    let in_ras = |image: Image| Image { header: scan().header, ..image.stored_as("PSR") };
    let folder = Folder::with_released_model();
    folder.write("scan.nii", &in_ras(scan()));
    let expected = in_ras(released_labels()).voxels;
    assert!(predict(&folder, "scan.nii", "").0.voxels != expected);

    let (found, warnings) = predict(&folder, "scan.nii", "--model-orientation SLA");
    assert!(found.voxels == expected);
    assert_eq!(warnings, "");

    let record = |code: &str| {
        let config = format!(r#"{{"channels": 1, "classes": 3, "orientation": "{code}"}}"#);
        fs::write(folder.path("released/config.json"), config).unwrap();
    };
    record("SLA");
    let (found, warnings) = predict(&folder, "scan.nii", "");
    assert!(found.voxels == expected);
    assert_eq!(warnings, "");

    let arguments = "predict --model released scan.nii found.nii --model-orientation LPS";
    assert_mentions(&folder.run(arguments).unwrap_err(), &["is LPS", "config.json records SLA"]);
    record("SSA");
    assert_mentions(&folder.run(arguments).unwrap_err(), &["config.json", "is no orientation"]);
}

#[test]
fn an_affine_that_places_nothing_leaves_the_scan_as_stored_with_a_warning() {
    let folder = Folder::with_released_model();
    let good = scan().header;
    let by_qform = NiftiHeader { sform_code: 0, qform_code: 1, ..good.clone() };
    for (header, cause) in [
        (NiftiHeader { srow_y: [0.0; 4], ..good.clone() }, "sform does not span"),
        (NiftiHeader { srow_x: [1.0; 4], srow_y: [1.0; 4], ..good.clone() }, "sform does not span"),
        (NiftiHeader { srow_z: [0.0, 0.0, f32::NAN, 0.0], ..good.clone() }, "sform holds NaN"),
        (NiftiHeader { quatern_x: f32::INFINITY, ..by_qform.clone() }, "qform holds NaN"),
        (NiftiHeader { quatern_b: 1.5, ..by_qform.clone() }, "no rotation"),
    ] {
        folder.write("scan.nii", &Image { header, ..scan() });
        let (found, warnings) = predict(&folder, "scan.nii", "");
        assert!(found.voxels == released_labels().voxels, "{cause}");
        assert_mentions(&warnings, &["scan.nii", cause, "taken as stored", "--assume-orientation"]);
    }
    let (found, _) = predict(&folder, "scan.nii", "--assume-orientation RAS");
    assert!(found.voxels == released_labels().voxels);
}

#[test]
fn an_unusable_sform_gives_way_to_the_qform() {
    let folder = Folder::with_released_model();
    for number in [0.0, f32::NAN] {
        let scan = Image::read(&fixture("variants/LPS-qform.nii.gz")).edited(|header| {
            header.sform_code = 1;
            header.srow_x = [number; 4];
            header.srow_y = [number; 4];
            header.srow_z = [number; 4];
        });
        folder.write("scan.nii", &scan);
        let (found, warnings) = predict(&folder, "scan.nii", "--model-orientation RAS");
        assert!(found.voxels == released_labels().stored_as("LPS").voxels);
        assert_mentions(&warnings, &["passed over an affine in scan.nii, since its sform"]);
        assert_eq!(warnings.lines().count(), 1);
    }
}
