//! The program, run as a user would on small LAS files.

mod tile;

use std::fs;
use std::path::Path;
use std::process::Command;

use convkit_harness::testing::{self, summary};
use las::Point;
use las::point::Classification::{self, Ground, HighNoise, LowPoint, UserDefinable, Water};
use tempfile::TempDir;
use tile::{NORTH, Tile, read_points};

fn folder(test: Tile, training: Tile) -> TempDir {
    let data = tempfile::tempdir().unwrap();
    test.write(&data.path().join("a.las"));
    training.write(&data.path().join("b.laz"));
    data
}

fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_segment-points"))
}

fn run(folder: &Path, steps: usize) -> Result<String, String> {
    testing::run(program(), folder, &format!("--data . --out run --steps {steps}"))
}

fn predict(folder: &Path, arguments: &str) -> Result<String, String> {
    testing::run(program(), folder, &format!("predict --model run {arguments}"))
}

/// The error of a run that must stop before it trains.
fn early_refusal(folder: &Path) -> String {
    let arguments = ["--data", ".", "--out", "run", "--steps", "1"];
    let output = program().current_dir(folder).args(arguments).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.code() == Some(1) && !printed.contains("training on"), "{output:?}");
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn the_test_cloud_comes_back_whole_with_its_predicted_classes() {
    let data = tempfile::tempdir().unwrap();
    let path = |name: &str| data.path().join(name);
    Tile::new(5).write(&path("a.laz"));
    Tile::new(20).write(&path("b.LAS"));
    fs::write(path("._a.laz"), "resource fork").unwrap();
    fs::write(path("sweep.ply"), "ply").unwrap();
    run(data.path(), 80).unwrap();

    let summary = summary(&path("run"));
    assert!(summary["mean_iou"] == 1.0 && summary["step_ms"] > 0.0, "{summary:?}");
    assert!(read_points(&path("run/predicted.laz")) == read_points(&path("a.laz")));
    assert!(image::open(path("run/from-above.png")).unwrap().width() > 1000);

    // The same from the model's folder: for a file that was never classified, and for one in feet.
    for (tile, name) in [(Tile::new(5), "found.las"), (Tile::new(5).in_feet(), "found.LAZ")] {
        tile.clone().write(&path("truth"));
        tile.unclassified().write(&path("new"));
        predict(data.path(), &format!("new {name}")).unwrap();
        assert!(read_points(&path(name)) == read_points(&path("truth")), "{name}");
    }
    let size = |name| fs::metadata(path(name)).unwrap().len();
    assert!(size("found.LAZ") < size("truth") / 2 && size("found.las") > size("truth") / 2);
}

#[test]
fn a_run_that_is_killed_resumes_to_the_same_bits() {
    let data = folder(Tile::new(5), Tile::rolling(1));
    testing::assert_resumes_exactly(program, data.path(), "--data . --steps 10 --block 1000");
}

#[test]
fn a_result_in_the_data_folder_is_not_taken_for_data() {
    let data = folder(Tile::new(5), Tile::new(20));
    let train =
        || testing::run(program(), data.path(), "--data . --out . --steps 1 --resume").unwrap();
    train();
    let printed = train();
    assert!(
        printed.contains("skipping ./predicted.laz") && printed.contains("resuming from"),
        "{printed}"
    );
}

#[test]
fn a_run_that_learned_nothing_says_so() {
    let mut without_roofs = Tile::new(20);
    without_roofs.points.retain(|point| point.classification == Ground);
    let printed = run(folder(Tile::new(5), without_roofs).path(), 1).unwrap();
    assert!(printed.contains("learned nothing"), "{printed}");
}

#[test]
fn blocks_give_the_classes_of_the_undivided_tile() {
    let data = folder(Tile::new(5), Tile::rolling(1));
    let printed =
        testing::run(program(), data.path(), "--data . --out run --steps 30 --block 1000").unwrap();
    assert!(printed.contains("1 cloud(s) in ") && !printed.contains("in 1 block(s)"), "{printed}");

    Tile::rolling(2).write(&data.path().join("new"));
    let [whole, divided] = ["1000000", "1"].map(|voxels| {
        predict(data.path(), &format!("new found.las --block {voxels}")).unwrap();
        read_points(&data.path().join("found.las"))
    });
    assert!(divided == whole);
    let ground = whole.iter().filter(|point| point.classification == Ground).count();
    assert!((100..whole.len() - 100).contains(&ground), "{ground} of {}", whole.len());
}

#[test]
fn the_model_folder_of_the_first_release_gives_the_classes_that_it_gave_then() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let folder = tempfile::tempdir().unwrap();
    let found = folder.path().join("found.las");
    let mut predict = program();
    predict.args(["predict", "tile.laz"]).arg(&found);
    testing::run(predict, &fixtures, "--model released").unwrap();
    let classes =
        |path: &Path| Vec::from_iter(read_points(path).iter().map(|point| point.classification));
    assert!(classes(&found) == classes(&fixtures.join("released/predicted.laz")));
}

#[test]
fn predict_names_what_it_cannot_use() {
    let mut training = Tile::new(20).extended();
    training.points[0].classification = UserDefinable(64);
    let data = folder(Tile::new(5).extended(), training);
    run(data.path(), 1).unwrap();
    Tile::new(5).write(&data.path().join("old"));
    Tile::new(5).extended().in_degrees().write(&data.path().join("globe"));
    for (arguments, cause) in [
        ("a.las ./a.las", "would overwrite"),
        ("a.las found.txt", "must end in .las or .laz"),
        ("a.las b.laz/found.las", "cannot write b.laz/found.las"),
        ("absent.las found.las", "cannot read absent.las"),
        ("old found.las", "classes [64], but old has point format 0"),
        ("globe found.las", "degrees"),
    ] {
        let error = predict(data.path(), arguments).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert!(!data.path().join("found.las").exists());

    Tile::empty().extended().write(&data.path().join("empty"));
    predict(data.path(), "empty found.las").unwrap();
    assert!(read_points(&data.path().join("found.las")).is_empty());
}

#[test]
fn loaders_change_no_weight() {
    let data = folder(Tile::new(5), Tile::new(20));
    let weights = |loaders: usize| {
        let arguments = format!("--data . --out run{loaders} --steps 5 --loaders {loaders}");
        testing::run(program(), data.path(), &arguments).unwrap();
        testing::weights_without_ids(&data.path().join(format!("run{loaders}")))
    };
    assert!(weights(2) == weights(0));
}

/// Points that must make no difference. They come first, where they would stand for their voxel.
fn spoiled(mut tile: Tile) -> Tile {
    let at = |[x, y, z]: [f64; 3], classification: Classification| Point {
        x,
        y: NORTH + y,
        z,
        classification,
        ..tile.points[0].clone()
    };
    let false_points = [
        at([3.0, 3.0, -1.0], LowPoint),
        at([3.0, 3.0, 0.0], HighNoise),
        Point { is_withheld: true, ..at([2.0, 2.0, -2.0], Water) },
        at([3.0, 3.0, -500.0], Ground),
        at([3.1, 3.0, -500.2], Ground),
        at([3.0, 3.0, 800.0], Water),
        at([-70_000.3, 3.0, 0.0], Ground),
        at([3.0, 900.0, 0.0], Ground),
    ];
    tile.points.splice(0..0, false_points);
    tile
}

#[test]
fn withheld_noise_and_stray_points_change_nothing_and_keep_their_classes() {
    let clean = folder(Tile::new(5), Tile::new(20).extended());
    let dirty = folder(spoiled(Tile::new(5)), spoiled(Tile::new(20).extended()));
    run(clean.path(), 10).unwrap();
    let printed = run(dirty.path(), 10).unwrap();
    let notice = "leaving out 3 withheld, noise or overlap point(s) and 5 stray one(s)";
    assert_eq!(printed.matches(notice).count(), 2, "{printed}");

    let [clean_run, dirty_run] = [&clean, &dirty].map(|data| data.path().join("run"));
    assert_eq!(summary(&clean_run)["mean_iou"], summary(&dirty_run)["mean_iou"]);
    for name in ["config.json", "from-above.png"] {
        assert!(fs::read(clean_run.join(name)).unwrap() == fs::read(dirty_run.join(name)).unwrap());
    }
    let predicted = read_points(&dirty_run.join("predicted.laz"));
    assert_eq!(predicted[..8], read_points(&dirty.path().join("a.las"))[..8]);
    assert!(predicted[8..] == read_points(&clean_run.join("predicted.laz")));
}

#[test]
fn a_sixth_return_in_las_1_2_is_kept() {
    let mut test = Tile::new(5);
    test.header.version = las::Version::new(1, 2);
    let data = folder(test, Tile::new(20));
    // The `las` crate refuses to write it, so it goes into byte 14 of the last point by hand.
    let mut bytes = fs::read(data.path().join("a.las")).unwrap();
    let last_point = bytes.len() - 20;
    bytes[last_point + 14] = 7 << 3 | 6;
    fs::write(data.path().join("a.las"), bytes).unwrap();

    run(data.path(), 1).unwrap();
    let last = read_points(&data.path().join("run/predicted.laz")).pop().unwrap();
    assert_eq!([last.return_number, last.number_of_returns], [6, 7]);
}

#[test]
fn a_class_that_the_test_file_cannot_hold_is_refused_only_if_it_would_be_written() {
    let mut training = Tile::new(20).extended();
    training.points[0].classification = UserDefinable(64);
    let data = folder(Tile::new(5), training);
    let error = early_refusal(data.path());
    assert!(error.contains("[64]") && error.contains("a.las has point format 0"), "{error}");
    testing::run(program(), data.path(), "--data . --steps 1").unwrap();
}

#[test]
fn degrees_and_mixed_units_are_named() {
    let error = early_refusal(folder(Tile::new(5), Tile::new(20).in_degrees()).path());
    assert!(error.contains("b.laz") && error.contains("degrees"), "{error}");
    let in_metres = Tile::new(20).stating(r#"PROJCS["",UNIT["metre",1]]"#);
    let error = early_refusal(folder(Tile::new(5).in_feet(), in_metres).path());
    assert!(error.contains("a.las is in feet") && error.contains("b.laz is in metres"), "{error}");
}

#[test]
fn files_in_feet_get_voxels_of_half_a_metre() {
    let data = folder(Tile::new(5).in_feet(), Tile::new(20).in_feet());
    let printed = run(data.path(), 80).unwrap();
    assert!(printed.contains("in voxels of 1.640 feet"), "{printed}");
    assert_eq!(summary(&data.path().join("run"))["mean_iou"], 1.0);
}

#[test]
fn a_file_that_states_no_unit_takes_that_of_the_others() {
    let stated = folder(Tile::new(5).in_feet(), Tile::new(20).in_feet());
    let partly = folder(Tile::new(5).in_feet().stating_nothing(), Tile::new(20).in_feet());
    run(stated.path(), 2).unwrap();
    let printed = run(partly.path(), 2).unwrap();
    assert!(printed.contains("a.las states no unit, so it is taken to be in feet"), "{printed}");
    assert!(printed.contains("in voxels of 1.640 feet"), "{printed}");
    for name in ["run/config.json", "run/from-above.png"] {
        let read = |data: &TempDir| fs::read(data.path().join(name)).unwrap();
        assert!(read(&stated) == read(&partly), "{name}");
    }
}

/// The classes that are learnt if a training file's last point has class 12, this far from its end.
fn classes_with_a_twelve(training: Tile, bytes_from_end: usize) -> String {
    let data = folder(Tile::new(5).extended(), Tile::new(20));
    let path = data.path().join("c.las");
    training.write(&path);
    // The `las` crate has no name for that class.
    let mut bytes = fs::read(&path).unwrap();
    let class_byte = bytes.len() - bytes_from_end;
    bytes[class_byte] = 12;
    fs::write(path, bytes).unwrap();

    run(data.path(), 1).unwrap();
    let config = fs::read_to_string(data.path().join("run/config.json")).unwrap();
    let (_, from_classes) = config.split_once(r#""classes""#).unwrap();
    from_classes.split(['[', ']']).nth(1).unwrap().split_whitespace().collect()
}

#[test]
fn class_12_is_overlap_only_in_the_older_formats() {
    assert_eq!(classes_with_a_twelve(Tile::new(20), 5), "2,6");
    assert_eq!(classes_with_a_twelve(Tile::new(20).extended(), 14), "2,6,12");
}

#[test]
fn tiles_without_points_are_skipped_and_a_tile_of_one_point_is_not() {
    let data = folder(Tile::new(5), Tile::new(20));
    Tile::empty().write(&data.path().join("0.laz"));
    Tile::empty().write(&data.path().join("c.las"));
    for (name, class) in [("d.las", LowPoint), ("e.las", Ground)] {
        let mut single = Tile::new(5);
        single.points.truncate(1);
        single.points[0].classification = class;
        single.write(&data.path().join(name));
    }
    let printed = run(data.path(), 4).unwrap();
    for name in ["0.laz", "c.las", "d.las"] {
        assert!(printed.contains(&format!("skipping ./{name}: it has no points")), "{printed}");
    }
    assert!(printed.contains("training on 2 cloud(s)"), "{printed}");
    assert!(printed.contains("testing on ./a.las"), "{printed}");
}

#[test]
fn an_output_that_cannot_be_written_is_named() {
    let data = folder(Tile::new(5), Tile::new(20));
    fs::create_dir_all(data.path().join("run/predicted.laz")).unwrap();
    assert!(early_refusal(data.path()).contains("predicted.laz: it is a folder"));
}

#[test]
fn too_few_files_and_a_cut_file_are_named() {
    let data = tempfile::tempdir().unwrap();
    Tile::new(5).write(&data.path().join("a.las"));
    assert!(early_refusal(data.path()).contains("has 1 LAS or LAZ file(s)"));
    let whole = fs::read(data.path().join("a.las")).unwrap();
    fs::write(data.path().join("b.las"), &whole[..whole.len() / 2]).unwrap();
    let error = early_refusal(data.path());
    assert!(error.contains("b.las") && error.contains("cut short"), "{error}");
}
