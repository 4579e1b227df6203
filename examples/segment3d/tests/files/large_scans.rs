//! Scans that are larger than a patch.

use convkit_harness::testing::summary;
use ndarray::{Array3, s};

use crate::support::{Folder, Image, assert_mentions, fixture, scan};

/// A bright box in noise, in under a thirtieth of the scan, and its labels.
fn small_organ(seed: u64) -> [Image; 2] {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut labels = Array3::zeros([21, 18, 14]);
    let [x, y, z] = [rng.usize(..15), rng.usize(..13), rng.usize(..9)];
    labels.slice_mut(s![x..x + 6, y..y + 5, z..z + 5]).fill(1);
    let voxels = labels.mapv(|class| 150 * class + rng.u8(..50));
    [voxels, labels].map(|voxels| Image { voxels, ..scan(0) })
}

#[test]
fn patches_teach_a_small_organ_and_windows_find_it() {
    let folder = Folder::new();
    for case in 0..4 {
        let [scan, labels] = small_organ(case);
        folder.write(&format!("images/{case}.nii"), &scan);
        folder.write(&format!("labels/{case}.nii"), &labels);
    }
    let printed = folder.printed("--data . --out run --patch 8 --epochs 12").unwrap();
    // Four patches of each of three scans.
    assert_mentions(&printed, &["step 12: ", "step 144: "]);
    assert!(
        summary(&folder.path("run"))["dice"] > 0.9 && !printed.contains("learned nothing"),
        "{printed}"
    );

    let [scan, labels] = small_organ(9);
    folder.write("scan.nii", &scan);
    folder.run("predict --model run scan.nii found.nii").unwrap();
    let found = Image::read(&folder.path("found.nii")).voxels;
    let wrong = found.iter().zip(&labels.voxels).filter(|(found, truth)| found != truth).count();
    assert!(wrong < 30, "{wrong} voxels are wrong");
}

#[test]
fn a_window_that_is_smaller_than_the_scan_is_used_and_a_bad_one_is_refused() {
    let folder = Folder::with_released_model();
    std::fs::copy(fixture("scan.nii.gz"), folder.path("scan.nii.gz")).unwrap();
    let predict = |options: &str| {
        folder.run(&format!("predict --model released scan.nii.gz found.nii {options}"))
    };
    predict("--window 128,16,128").unwrap();
    let [found, whole] = [folder.path("found.nii"), fixture("released/labels.nii.gz")]
        .map(|path| Image::read(&path).voxels);
    assert!(found.dim() == whole.dim() && found != whole);

    assert_mentions(&predict("--window 30").unwrap_err(), &["multiple of 4"]);
    assert_mentions(&predict("--window 8,8").unwrap_err(), &["one number, or three"]);
    assert_mentions(&predict("--overlap 1").unwrap_err(), &["--overlap is 1"]);
}
