//! The program, run as a user would on small LAS files.

use std::fs;
use std::path::Path;
use std::process::Command;

use las::point::Classification::{Building, Ground};

/// Ground with a raised roof on it, in UTM metres.
fn write_tile(path: &Path, roof_from: u16) {
    let mut header = las::Builder::from((1, 4));
    header.transforms.y.offset = 5_800_000.0;
    let mut writer = las::Writer::from_path(path, header.into_header().unwrap()).unwrap();
    for i in 0..40 * 40u16 {
        let (z, classification) = if (roof_from..roof_from + 15).contains(&(i % 40)) {
            (6.0, Building)
        } else {
            (0.0, Ground)
        };
        let (x, y) = (0.4 * f64::from(i % 40), 5_800_000.0 + 0.4 * f64::from(i / 40));
        writer
            .write_point(las::Point { x, y, z, classification, intensity: i, ..Default::default() })
            .unwrap();
    }
    writer.close().unwrap();
}

fn points(path: &Path) -> Vec<las::Point> {
    las::Reader::from_path(path).unwrap().read_all().unwrap().points().map(Result::unwrap).collect()
}

fn run(folder: &Path) -> Result<String, String> {
    let program = Command::new(env!("CARGO_BIN_EXE_segment-points"));
    convkit_harness::testing::run(program, folder, "--data . --out run --steps 80")
}

#[test]
fn the_test_cloud_comes_back_whole_with_its_predicted_classes() {
    let data = tempfile::tempdir().unwrap();
    let path = |name: &str| data.path().join(name);
    write_tile(&path("a.laz"), 5);
    write_tile(&path("b.LAS"), 20);
    fs::write(path("._a.laz"), "resource fork").unwrap();
    fs::write(path("sweep.ply"), "ply").unwrap();
    run(data.path()).unwrap();

    let summary: serde_json::Value =
        serde_json::from_slice(&fs::read(path("run/summary.json")).unwrap()).unwrap();
    assert!(summary["mean_iou"] == 1.0 && summary["step_ms"].is_f64(), "{summary}");
    assert!(points(&path("run/predicted.laz")) == points(&path("a.laz")));
    assert!(
        image::open(path("run/from-above.png")).unwrap().width() > 1000
            && path("run/weights.mpk").exists()
    );
}

#[test]
fn too_few_files_and_a_cut_file_are_named() {
    let data = tempfile::tempdir().unwrap();
    write_tile(&data.path().join("a.las"), 5);
    assert!(run(data.path()).unwrap_err().contains("has 1 LAS or LAZ file(s)"));
    let whole = fs::read(data.path().join("a.las")).unwrap();
    fs::write(data.path().join("b.las"), &whole[..whole.len() / 2]).unwrap();
    let error = run(data.path()).unwrap_err();
    assert!(error.contains("cannot read") && error.contains("b.las"), "{error}");
}
