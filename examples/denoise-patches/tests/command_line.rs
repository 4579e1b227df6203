//! The program, run as a user would.

use std::process::Command;

use convkit_harness::testing::{assert_resumes_exactly, run, summary};
use image::{GrayImage, Luma};

fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_denoise-patches"))
}

#[test]
fn it_restores_an_image_of_several_strips() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let size = (401, 163);
    let clean =
        GrayImage::from_fn(size.0, size.1, |x, y| Luma([70 + 100 * ((x / 40 + y / 40) % 2) as u8]));
    clean.save(folder.join("board.png")).unwrap();
    run(program(), folder, "board.png --steps 200 --out run").unwrap();

    let summary = summary(&folder.join("run"));
    let restored = image::open(folder.join("run/restored.png")).unwrap();
    let restored = restored.as_luma8().expect("a grey image stays grey");
    assert_eq!(restored.dimensions(), size);
    let squares: f64 = restored
        .iter()
        .zip(clean.iter())
        .map(|(&a, &b)| (f64::from(a.abs_diff(b)) / 255.0).powi(2))
        .sum();
    let psnr = -10.0 * (squares / f64::from(size.0 * size.1)).log10();
    assert!(
        (psnr - summary["restored_psnr"]).abs() < 0.01 && psnr > summary["noisy_psnr"] + 8.0,
        "{psnr} {summary:?}"
    );

    assert!(
        run(program(), folder, "run/noisy.png --out run").unwrap_err().contains("would overwrite")
    );
}

#[test]
fn a_run_that_is_killed_resumes_to_the_same_bits() {
    let folder = tempfile::tempdir().unwrap();
    GrayImage::from_fn(40, 30, |x, y| Luma([(x * y) as u8]))
        .save(folder.path().join("small.png"))
        .unwrap();
    assert_resumes_exactly(program, folder.path(), "small.png --steps 20");
}

#[test]
fn a_run_that_learned_nothing_says_so() {
    let folder = tempfile::tempdir().unwrap();
    GrayImage::from_fn(40, 30, |x, y| Luma([(x * y) as u8]))
        .save(folder.path().join("small.png"))
        .unwrap();
    let printed = run(program(), folder.path(), "small.png --steps 1 --noise 1").unwrap();
    assert!(printed.contains("learned nothing"), "{printed}");
}

#[test]
fn an_image_that_cannot_be_used_is_explained() {
    let folder = tempfile::tempdir().unwrap();
    GrayImage::new(9, 4).save(folder.path().join("thin.png")).unwrap();
    assert!(run(program(), folder.path(), "thin.png").unwrap_err().contains("9x4 pixels"));
    assert!(run(program(), folder.path(), "absent.png").unwrap_err().contains("absent.png"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_disk_that_fills_in_the_last_bytes_is_an_error_and_the_old_image_stays() {
    use convkit_harness::testing::with_file_limit;
    use std::fs;

    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    GrayImage::from_pixel(40, 30, Luma([128])).save(folder.join("grey.png")).unwrap();
    // A run that has no step left writes only its results.
    let arguments = "grey.png --steps 1 --out run --resume";
    run(program(), folder, arguments).unwrap();
    let noisy = folder.join("run/noisy.png");
    let size = fs::read(&noisy).unwrap().len();

    fs::write(&noisy, "old").unwrap();
    for missing in [1, 20] {
        let limited = with_file_limit(env!("CARGO_BIN_EXE_denoise-patches"), size - missing);
        let error = run(limited, folder, arguments).unwrap_err();
        assert!(error.contains("cannot write run/noisy.png"), "{error}");
        assert_eq!(fs::read(&noisy).unwrap(), b"old");
    }
}
