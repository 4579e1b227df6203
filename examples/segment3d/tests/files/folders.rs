//! The layouts and names of data folders.

use std::fs;

use ndarray::{Axis, stack};
use nifti::writer::WriterOptions;

use crate::support::{Folder, Image, assert_mentions, clean_weights, labels, scan};

#[test]
fn the_folders_of_the_decathlon_load() {
    let folder = Folder::with_cases(3);
    folder.rename("images", "imagesTr");
    folder.rename("labels", "labelsTr");
    folder.write("imagesTs/3.nii", &scan(3));
    for stray in ["dataset.json", "imagesTr/._0.nii", "labelsTr/._0.img", "labelsTr/Thumbs.db"] {
        fs::write(folder.path(stray), "no volume").unwrap();
    }
    folder.train("").unwrap();
    assert!(folder.weights() == clean_weights(3));
}

#[test]
fn a_number_at_the_end_of_a_name_is_a_channel_only_if_the_labels_lack_it() {
    let clean = clean_weights(3);
    for (image, label) in [("#_0000", "#"), ("case_000#", "case_000#"), ("#_0000", "#_0000")] {
        let folder = Folder::new();
        for case in 0..3 {
            let name = |pattern: &str| pattern.replace('#', &case.to_string());
            folder.write(&format!("imagesTr/{}.nii.gz", name(image)), &scan(case));
            folder.write(&format!("labelsTr/{}.nii.gz", name(label)), &labels(case));
        }
        folder.train("").unwrap();
        assert!(folder.weights() == clean, "{image}");
        let first = image.replace('#', "0");
        folder.run(&format!("predict --model run imagesTr/{first}.nii.gz found.nii")).unwrap();
    }
}

#[test]
fn channels_in_several_files_are_as_those_in_one() {
    let joined = Folder::with_cases(3);
    let split = Folder::with_cases(3);
    for case in 0..3 {
        let [first, second] = [scan(case), scan(case + 10)];
        WriterOptions::new(joined.path(&format!("images/{case}.nii")))
            .reference_header(&first.header)
            .write_nifti(&stack![Axis(3), first.voxels, second.voxels])
            .unwrap();
        split.rename(&format!("images/{case}.nii"), &format!("images/{case}_0000.nii"));
        split.write(&format!("images/{case}_0001.nii.gz"), &second.stored_as("ILP"));
    }
    joined.train("").unwrap();
    split.train("").unwrap();
    assert!(joined.weights() == split.weights());

    // A fault in files of other scans is no reason to refuse this one.
    split.write("images/2_0001.nii", &scan(2));
    joined.run("predict --model run images/0.nii found.nii").unwrap();
    split.run("predict --model run images/0_0000.nii found.nii").unwrap();
    let found = |folder: &Folder| Image::read(&folder.path("found.nii")).voxels;
    assert_eq!(found(&joined), found(&split));

    let refusal =
        |out: &str| split.run(&format!("predict --model run images/0_0000.nii {out}")).unwrap_err();
    assert_mentions(&refusal("images/0_0001.nii.gz"), &["would overwrite"]);
    split.write("images/0_0001.nii.gz", &scan(0).edited(|header| header.srow_x[3] += 1.0));
    assert_mentions(&refusal("found.nii"), &["0_0001.nii.gz is not on the grid"]);
    fs::remove_file(split.path("images/0_0001.nii.gz")).unwrap();
    assert_mentions(&refusal("found.nii"), &["has 1 volumes, but the network was trained on 2"]);
}

#[test]
fn pairs_load_in_any_case_and_compression() {
    let folder = Folder::new();
    folder.write("images/0.hdr", &scan(0));
    folder.write("labels/0.hdr.gz", &labels(0));
    folder.write("images/1.hdr", &scan(1).stored_as("LPS"));
    folder.rename("images/1.hdr", "images/1.HDR");
    folder.rename("images/1.img", "images/1.IMG");
    folder.write("labels/1.nii.gz", &labels(1));
    folder.rename("labels/1.nii.gz", "labels/1.NII.GZ");
    folder.write("images/2.hdr.gz", &scan(2));
    fs::remove_file(folder.path("images/2.hdr.gz")).unwrap();
    folder.write("images/2.hdr", &scan(2));
    fs::remove_file(folder.path("images/2.img")).unwrap();
    let with_fourth_axis = labels(2).voxels.insert_axis(Axis(3));
    WriterOptions::new(folder.path("labels/2.nii"))
        .reference_header(&labels(2).header)
        .write_nifti(&with_fourth_axis)
        .unwrap();
    folder.write("images/3.nii", &scan(3));
    folder.write("labels/3.nii", &labels(3));
    folder.train("").unwrap();
    assert!(folder.weights() == clean_weights(4));
}

#[test]
fn files_that_do_not_add_up_are_named() {
    let refusal = |written: &[&str]| {
        let folder = Folder::with_cases(2);
        folder.write("labels/a.nii", &labels(2));
        written.iter().for_each(|name| folder.write(&format!("images/{name}"), &scan(2)));
        folder.train("").unwrap_err()
    };
    assert_mentions(&refusal(&["a.nii.gz", "a.nii"]), &["a.nii.gz", "the same name"]);
    assert_mentions(&refusal(&["a_0000.nii", "a_0002.nii"]), &["a_0001 is missing"]);
    assert_mentions(&refusal(&["a.nii", "a_0000.nii"]), &["both the first channel of a"]);
    assert_mentions(&refusal(&["a_0000.nii", "a_0001.nii"]), &["a_0000.nii has 2 volumes"]);
    assert_mentions(&refusal(&["b_0000.nii"]), &["b_0000.nii has no labels", "named b"]);
    assert_mentions(&Folder::new().train("").unwrap_err(), &["images/", "imagesTr/"]);
}

#[test]
fn a_damaged_pair_or_another_version_of_nifti_is_named() {
    let folder = Folder::with_cases(2);
    folder.write("images/a.hdr", &scan(2));
    folder.write("labels/a.nii", &labels(2));
    fs::write(folder.path("images/a.img"), [0; 100]).unwrap();
    assert_mentions(&folder.train("").unwrap_err(), &["its voxels from ./images/a.img"]);

    let mut version_2 = [0; 540];
    version_2[..4].copy_from_slice(&540u32.to_le_bytes());
    fs::write(folder.path("images/a.hdr"), version_2).unwrap();
    assert_mentions(&folder.train("").unwrap_err(), &["a.hdr", "it is NIfTI-2"]);
}

#[test]
fn stray_pairs_beside_nii_files_are_skipped_with_a_warning() {
    let folder = Folder::with_cases(2);
    for name in ["images/0.hdr", "labels/1.hdr", "images/1_0001.hdr", "images/atlas.hdr"] {
        folder.write(name, &labels(7));
    }
    for name in ["images/disk.img", "labels/notes.hdr"] {
        fs::write(folder.path(name), "no volume").unwrap();
    }
    let warnings = [
        "skipping ./images/0.hdr: a .nii file has the same name",
        "skipping ./labels/1.hdr: a .nii file has the same name",
        "skipping ./images/1_0001.hdr: a .nii file holds the whole scan",
        "skipping ./images/atlas.hdr: it has no labels",
        "disk.hdr is missing",
        "notes.img is missing",
    ];
    assert_mentions(&folder.train("").unwrap(), &warnings);
    assert!(folder.weights() == clean_weights(2));
}

#[test]
fn in_a_folder_of_pairs_one_without_labels_or_without_a_half_is_refused() {
    let folder = Folder::new();
    folder.write("images/a.hdr", &scan(0));
    folder.write("labels/b.hdr", &labels(0));
    assert_mentions(&folder.train("").unwrap_err(), &["a.hdr has no labels"]);
    fs::remove_file(folder.path("images/a.img")).unwrap();
    assert_mentions(&folder.train("").unwrap_err(), &["a.img is missing"]);
    folder.rename("images/a.hdr", "images/a.img");
    assert_mentions(&folder.train("").unwrap_err(), &["a.hdr is missing"]);
}
