//! A model folder that was saved on Burn 0.21.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use flate2::read::GzDecoder;

#[test]
fn it_gives_the_very_labels_that_it_gave_there() {
    let fixtures =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../examples/segment3d/tests/fixtures");
    let folder = tempfile::tempdir().unwrap();
    let found = folder.path().join("found.nii");
    let mut predict = Command::new(env!("CARGO_BIN_EXE_segment3d"));
    predict.current_dir(&fixtures).args(["predict", "--model", "released", "scan.nii.gz"]);
    let output = predict.arg(&found).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let mut expected = Vec::new();
    let released = fs::File::open(fixtures.join("released/labels.nii.gz")).unwrap();
    GzDecoder::new(released).read_to_end(&mut expected).unwrap();
    assert!(fs::read(found).unwrap() == expected);
}
