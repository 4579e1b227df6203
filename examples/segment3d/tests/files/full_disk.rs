//! A disk that fills in a file's last bytes.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use convkit_harness::testing::{run, with_file_limit};

use crate::support::{Folder, PROGRAM, assert_mentions, labels, scan};

/// Fails on a folder, such as a hidden one that a save has left behind.
fn files_of_run(folder: &Folder) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder.path("run")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// With room for all but the last bytes of `name`, which is `size` bytes long.
fn assert_nothing_changes(folder: &Folder, arguments: &str, name: &str, size: usize) {
    let before = files_of_run(folder);
    for missing in [1, 8, 20] {
        let limited = with_file_limit(PROGRAM, size - missing);
        let error = run(limited, &folder.path(""), arguments).unwrap_err();
        assert_mentions(&error, &[&format!("cannot write {name}")]);
        assert!(files_of_run(folder) == before);
    }
}

#[test]
fn the_old_weights_and_their_config_stay() {
    let folder = Folder::with_cases(2);
    folder.train("").unwrap();
    // With a further class, so that the new config differs from the old.
    let mut more = labels(0);
    more.voxels[[0, 0, 0]] = 3;
    folder.write("labels/0.nii", &more);
    folder.run("--data . --epochs 1 --out whole").unwrap();
    let size = fs::read(folder.path("whole/weights.mpk")).unwrap().len();
    assert_nothing_changes(&folder, "--data . --epochs 1 --out run", "run/weights.mpk", size);
}

#[test]
fn the_old_labels_stay() {
    let folder = Folder::with_released_model();
    folder.write("scan.nii", &scan(0));
    for name in ["run/found.nii", "run/found.nii.gz"] {
        let arguments = format!("predict --model released scan.nii {name}");
        folder.run(&arguments).unwrap();
        let size = fs::read(folder.path(name)).unwrap().len();
        assert_nothing_changes(&folder, &arguments, name, size);
    }
}
