//! Several runs in one folder.

use std::fs;

use convkit_harness::testing::{summary, weights_without_ids};

use crate::support::{Folder, assert_mentions, labels, scan};

#[test]
fn a_second_run_says_where_it_puts_the_first() {
    let folder = Folder::with_cases(2);
    folder.train("").unwrap();
    let first = folder.weights();
    let printed = folder.printed("--data . --epochs 1 --out run --seed 1").unwrap();
    assert_mentions(&printed, &["weights.mpk", "of an earlier run", "run/earlier-1"]);
    assert!(folder.weights() != first);
    assert!(weights_without_ids(&folder.path("run/earlier-1")) == first);
    folder.run("predict --model run/earlier-1 images/0.nii found.nii").unwrap();
    let printed = folder.printed("predict --model run images/0.nii found.nii").unwrap();
    assert_mentions(&printed, &["in place of an older file"]);
}

#[test]
fn a_finished_run_can_be_repeated_or_lengthened_and_loaders_change_nothing() {
    let folder = Folder::with_cases(3);
    let resume = |epochs| folder.printed(&format!("--data . --out run --resume --epochs {epochs}"));
    assert_mentions(&resume(1).unwrap(), &["has no checkpoint, so a new run starts"]);
    let first = summary(&folder.path("run"));
    assert_mentions(&resume(1).unwrap(), &["after step 2 of 2"]);
    assert_eq!(summary(&folder.path("run"))["dice"], first["dice"]);

    resume(3).unwrap();
    folder.run("--data . --out whole --epochs 3 --loaders 2").unwrap();
    assert!(folder.weights() == weights_without_ids(&folder.path("whole")));
    assert!(!folder.path("run/earlier-1").exists());
    assert_mentions(&resume(2).unwrap_err(), &["has done 6 steps, but this run has only 4"]);
}

#[test]
fn other_options_other_data_and_a_damaged_checkpoint_are_refused() {
    let folder = Folder::with_cases(2);
    folder.train("").unwrap();
    let trained = folder.weights();
    let refusal = |options: &str| folder.train(&format!("--resume {options}")).unwrap_err();
    assert_mentions(&refusal("--seed 4"), &["trained with --seed 0, but this run has --seed 4"]);
    folder.write("images/0.nii", &scan(9));
    assert_mentions(&refusal(""), &["cannot resume from run/checkpoint.bin", "checksum"]);
    folder.write("images/0.nii", &scan(0).edited(|header| header.srow_z[2] = 3.0));
    assert_mentions(&refusal("--pair-as-stored --spacing 0.5,1,2"), &["checksum"]);
    folder.write("images/0.nii", &scan(0));

    let path = folder.path("run/checkpoint.bin");
    let whole = fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&whole[..0], &whole[..whole.len() / 2], &flipped] {
        fs::write(&path, damaged).unwrap();
        assert_mentions(&refusal(""), &["checkpoint.bin", "cut short or damaged"]);
    }
    assert!(folder.weights() == trained);
}

#[test]
fn a_run_that_learned_nothing_says_so() {
    let folder = Folder::with_cases(2);
    // They have nothing to do with their scans.
    (0..2).for_each(|case| folder.write(&format!("labels/{case}.nii"), &labels(case + 10)));
    assert_mentions(&folder.printed("--data . --epochs 2").unwrap(), &["learned nothing:"]);
}
