//! Weights that Burn 0.21 saved, and this Burn's own files. `stored` loads a record of every layer.

use std::fs;

use burn::prelude::*;
use burn_convkit::checkpoint::{LoadErrorKind, Origin, PytorchStore, load_file};
use burn_convkit::nn::{BatchNormConfig, Conv2dConfig};
use tempfile::NamedTempFile;

use crate::devices::*;
use crate::support::*;

fn stored(name: &str) -> std::path::PathBuf {
    fixture(&format!("fixtures/stored/{name}"))
}

#[test]
fn an_old_record_loads_into_burns_own_layer_and_is_saved_anew() {
    let config = BatchNormConfig::load(stored("batch_norm.json")).unwrap();
    let mut ours = config.init(&flex());
    load_file(&mut ours, stored("batch_norm.mpk"), Origin::Burn).unwrap();
    let mut burns = burn::nn::BatchNormConfig::new(config.num_features).init(&flex());
    load_file(&mut burns, stored("batch_norm.mpk"), Origin::Burn).unwrap();

    let file = record_file_of(burns);
    let again = config.init(&flex()).load_file(&file);
    assert_eq!(values(again.forward(random([3, 4]))), values(ours.forward(random([3, 4]))));
    assert_ne!(values(again.running_mean.value()), [0.0; 4]);
}

#[test]
fn a_record_of_either_burn_that_is_cut_or_does_not_fit_changes_nothing() {
    let config = Conv2dConfig::load(stored("conv2d.json")).unwrap();
    let new = record_file_of(config.init(&flex()));
    for path in [stored("conv2d.mpk").as_path(), &new] {
        let mut other = Conv2dConfig::new([1, 1], [1, 1]).with_bias(config.bias).init(&flex());
        let error = load_file(&mut other, path, Origin::Burn).unwrap_err();
        assert!(matches!(error.kind(), LoadErrorKind::WrongShape { .. }), "{error}");
        assert_eq!(error.tensor(), Some("weight"));

        let mut conv = config.init(&flex());
        let before = values(conv.weight.val());
        let bytes = fs::read(path).unwrap();
        let cut = NamedTempFile::new().unwrap();
        for len in 10..bytes.len() {
            fs::write(&cut, &bytes[..len]).unwrap();
            let error = load_file(&mut conv, &cut, Origin::Burn).unwrap_err();
            assert!(matches!(error.kind(), LoadErrorKind::Unreadable { .. }), "{len}: {error}");
        }
        assert_eq!(values(conv.weight.val()), before);
    }
}

#[test]
fn an_empty_burnpack_file_is_not_taken_for_an_old_record() {
    let empty = NamedTempFile::with_suffix(".bpk").unwrap();
    let mut conv = Conv2dConfig::new([1, 1], [1, 1]).init(&flex());
    let error = load_file(&mut conv, &empty, Origin::Burn).unwrap_err();
    assert!(error.to_string().contains("cut short"), "{error}");
}

#[test]
fn a_positional_record_is_refused_with_the_way_across() {
    let mut conv = Conv2dConfig::load(stored("conv2d.json")).unwrap().init(&flex());
    let error = load_file(&mut conv, stored("conv2d.bin"), Origin::Burn).unwrap_err();
    assert!(error.to_string().contains("on Burn 0.21, save"), "{error}");
}

#[test]
fn a_pytorch_store_can_keep_the_numbers_of_a_list() {
    use burn_convkit::store::ModuleStore;

    let store = PytorchStore::from_file(fixture("fixtures/state_dicts/sequential.pt"));
    let mut store = store.map_indices_contiguous_except("^layers");
    assert_eq!(store.keys().unwrap().last().unwrap(), "layers.4.weight");
}
