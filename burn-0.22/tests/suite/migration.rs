//! Weights that Burn 0.21 saved, and this Burn's own files. `stored` loads a record of every layer.

use std::fs;

use burn::module::Lora;
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn_convkit::checkpoint::{LoadErrorKind, Origin, PytorchStore, load_file, load_record};
use burn_convkit::nn::{BatchNorm, BatchNormConfig, Conv1d, Conv1dConfig, Conv2dConfig};
use burn_convkit::store::{ModuleSnapshot, SafetensorsStore};
use tempfile::NamedTempFile;

use crate::devices::*;
use crate::support::*;

fn stored(name: &str) -> std::path::PathBuf {
    fixture(&format!("fixtures/stored/{name}"))
}

#[derive(Module, Debug)]
enum Layer {
    Conv(Conv1d),
    Linear(Linear),
}

/// The twin of the network in `fixtures/stored/nested*`, of which `nested.output` is the output.
#[derive(Module, Debug)]
struct Nested {
    layers: Vec<Layer>,
    norm: Option<BatchNorm>,
}

impl Nested {
    fn new() -> Self {
        let conv = Layer::Conv(Conv1dConfig::new(4, 4, 4).with_bias(false).init(&flex()));
        let linear = Layer::Linear(LinearConfig::new(4, 8).init(&flex()));
        Self { layers: vec![conv, linear], norm: Some(BatchNormConfig::new(4).init(&flex())) }
    }

    fn output(&self) -> Vec<f64> {
        let features = self.layers.iter().fold(random([2, 4, 7]), |x, layer| match layer {
            Layer::Conv(conv) => conv.forward(x),
            Layer::Linear(linear) => linear.forward(x),
        });
        values(self.norm.as_ref().unwrap().forward(features))
    }
}

#[test]
fn a_nested_model_loads_from_each_of_the_old_formats() {
    let want: Vec<f64> =
        serde_json::from_slice(&fs::read(stored("nested.output")).unwrap()).unwrap();
    // The compact recorder rounds to f16.
    let files = [("mpk", 1e-5), ("bpk", 1e-5), ("safetensors", 1e-5), ("compact.mpk", 4e-3)];
    for (extension, tolerance) in files {
        let mut model = Nested::new();
        load_file(&mut model, stored(&format!("nested.{extension}")), Origin::Burn).unwrap();
        assert_close(&model.output(), &want, tolerance);
    }
}

/// The fixtures hold one parameter, of 0 to 63 in 8 bits.
#[test]
fn an_old_quantised_weight_loads_with_one_scale_and_is_refused_with_more() {
    let want = Vec::from_iter((0..64).map(f64::from));
    for extension in ["mpk", "bpk"] {
        let mut layer = LinearConfig::new(2, 32).with_bias(false).init(&flex());
        load_file(&mut layer, stored(&format!("quantised.{extension}")), Origin::Burn).unwrap();
        assert_close(&values(layer.weight.val().dequantize()), &want, 0.5 / 127.0 + 1e-6);

        let blocks = stored(&format!("quantised_in_blocks.{extension}"));
        let error = load_file(&mut layer, blocks, Origin::Burn).unwrap_err();
        assert_eq!(error.tensor(), Some("weight"));
        assert!(error.to_string().contains("save it as floats"), "{error}");
    }
}

#[test]
fn an_adapter_is_not_dropped_by_a_model_that_has_none() {
    let layer = || LinearConfig::new(4, 8).init(&flex());
    let adapted = layer().apply_lora(Lora::new(2, 2.0));
    let file = NamedTempFile::new().unwrap();
    adapted.save_into(&mut SafetensorsStore::from_file(file.path()).overwrite(true)).unwrap();
    for refused in [
        load_record(&mut layer(), adapted.clone().into_record()),
        load_file(&mut layer(), record_file_of(adapted.clone()), Origin::Burn),
        load_file(&mut layer(), &file, Origin::Burn),
    ] {
        let error = refused.unwrap_err();
        assert_eq!(*error.kind(), LoadErrorKind::Unexpected);
        assert!(error.tensor().unwrap().starts_with("weight.lora."), "{error}");
    }
    let mut other = layer().apply_lora(Lora::new(2, 2.0));
    load_record(&mut other, adapted.clone().into_record()).unwrap();
    let factor = |layer: &Linear| values(layer.weight.adapter().unwrap().a.val());
    assert_eq!(factor(&other), factor(&adapted));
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
