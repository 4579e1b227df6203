//! Saved records and configs: those of every release load, and broken ones are refused whole.
//!
//! `fixtures/stored` is never rewritten. A new layer or option adds files to it.

use std::fs;

use burn::backend::{Flex, NdArray};
use burn::nn::{LinearConfig, LinearLayout};
use burn::prelude::*;
use burn::record::{BinFileRecorder, FullPrecisionSettings, NamedMpkFileRecorder};
use burn::tensor::DType;
use burn_convkit::checkpoint::{Origin, load_file, load_record};
use burn_convkit::nn::*;
use burn_convkit::sparse::{Grid, Sites, SparseTensor};
use burn_convkit::store::{ModuleSnapshot, SafetensorsStore};

use crate::support::*;

// Only on Burn 0.21.
type Named = NamedMpkFileRecorder<FullPrecisionSettings>;
// Only on Burn 0.21.
type Positional = BinFileRecorder<FullPrecisionSettings>;

/// The configs set their options away from the defaults, so one that is lost changes the output.
fn assert_loads<C: Config + std::fmt::Display, M: Module<Flex>>(
    name: &str,
    init: impl Fn(&C) -> M,
    forward: impl Fn(&M) -> Vec<f64>,
) {
    let path = |extension: &str| fixture(&format!("fixtures/stored/{name}.{extension}"));
    let config = C::load(path("json")).unwrap();
    let expected: Vec<f64> = serde_json::from_slice(&fs::read(path("output")).unwrap()).unwrap();
    let mut checked = init(&config);
    load_file(&mut checked, path("mpk"), Origin::Burn).unwrap();
    assert_close(&forward(&checked), &expected, 1e-5);
    // Only on Burn 0.21.
    {
        let device = Default::default();
        let named = init(&config).load_file(path("mpk"), &Named::new(), &device).unwrap();
        assert_close(&forward(&named), &expected, 1e-5);
        let positional = init(&config).load_file(path("bin"), &Positional::new(), &device).unwrap();
        assert_close(&forward(&positional), &expected, 1e-5);
    }

    let [saved, loaded] = [fs::read_to_string(path("json")).unwrap(), config.to_string()]
        .map(|text| serde_json::from_str::<serde_json::Map<_, _>>(&text).unwrap());
    assert!(saved.iter().all(|(option, value)| loaded[option] == *value), "{config}");
}

fn cloud(stride: usize) -> SparseTensor<Flex> {
    let coordinates = [0, 0, 0, 0, 0, 2, 0, 2, 2, 0, 4, 0, 0, 6, 4];
    let grid = Grid::new(2).with_stride([stride; 2]).with_shape([8 / stride; 2]);
    SparseTensor::new(Sites::new(&coordinates, grid).unwrap(), random([5, 2])).unwrap()
}

#[test]
fn every_layer_loads_its_saved_config_and_records() {
    let device = &Default::default();
    assert_loads(
        "conv1d",
        |config: &Conv1dConfig| config.init(device),
        |layer| values(layer.forward(random([1, 2, 9]))),
    );
    assert_loads(
        "conv2d_circular",
        |config: &Conv2dConfig| config.init(device),
        |layer| values(layer.forward(random([1, 2, 3, 4]))),
    );
    assert_loads(
        "conv_transpose1d",
        |config: &ConvTranspose1dConfig| config.init(device),
        |layer| values(layer.forward(random([1, 2, 4]))),
    );
    assert_loads(
        "conv_transpose2d",
        |config: &ConvTranspose2dConfig| config.init(device),
        |layer| values(layer.forward(random([1, 2, 2, 3]))),
    );
    assert_loads(
        "instance_norm",
        |config: &InstanceNormConfig| config.init(device),
        |layer| values(layer.forward(random([2, 3, 5]))),
    );
    assert_loads(
        "channel_norm",
        |config: &ChannelNormConfig| config.init(device),
        |layer| values(layer.forward(random([2, 3, 5]))),
    );
    assert_loads(
        "conv2d",
        |config: &Conv2dConfig| config.init(device),
        |layer| values(layer.forward(random([1, 2, 4, 5]))),
    );
    assert_loads(
        "conv3d",
        |config: &Conv3dConfig| config.init(device),
        |layer| values(layer.forward(random([1, 2, 3, 4, 5]))),
    );
    assert_loads(
        "conv_transpose3d",
        |config: &ConvTranspose3dConfig| config.init(device),
        |layer| values(layer.forward(random([1, 2, 2, 2, 2]))),
    );
    assert_loads(
        "row_conv",
        |config: &RowConvConfig| config.init(device),
        |layer| values(layer.forward(random([1, 2, 9]))),
    );
    assert_loads("unfold", UnfoldConfig::init, |layer| {
        values(layer.forward(random::<Flex, 3>([1, 2, 7])))
    });
    assert_loads("fold", FoldConfig::init, |layer| {
        values::<Flex, 3>(layer.forward(random([1, 4, 3])))
    });
    assert_loads(
        "group_norm",
        |config: &GroupNormConfig| config.init(device),
        |layer| values(layer.forward(random([1, 4, 3]))),
    );
    assert_loads(
        "batch_norm",
        |config: &BatchNormConfig| config.init(device),
        |layer| values(layer.forward(random([3, 4]))),
    );
    assert_loads(
        "sparse_conv",
        |config: &SparseConvConfig| config.init(device),
        |layer| values(layer.forward(&cloud(1)).unwrap().features()),
    );
    assert_loads(
        "sparse_conv_transpose",
        |config: &SparseConvTransposeConfig| config.init(device),
        |layer| values(layer.forward(&cloud(2), cloud(1).sites()).unwrap().features()),
    );
    assert_loads("sparse_pool", SparsePoolConfig::init, |layer| {
        values(layer.forward(&cloud(1)).unwrap().features())
    });
}

#[derive(Module, Debug)]
struct Net<B: Backend> {
    norm: BatchNorm<B>,
    filters: Vec<RowConv<B>>,
}

fn net(mean: f64, filters: &[RowConvConfig]) -> Net<Flex> {
    let device = Default::default();
    let mut norm = BatchNormConfig::new(40).init(&device);
    norm.running_mean = burn::module::RunningState::new(Tensor::full([40], mean, &device));
    let net = Net { norm, filters: filters.iter().map(|config| config.init(&device)).collect() };
    // Fixes the lazy weights, so that clones share them.
    output(&net);
    net
}

fn output(net: &Net<Flex>) -> Vec<f64> {
    values(
        net.filters.iter().fold(net.norm.forward(random([30, 40])), |x, filter| filter.forward(x)),
    )
}

// Only on Burn 0.21.
#[test]
fn a_checkpoint_that_is_cut_or_does_not_fit_names_the_tensor_and_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let filter = RowConvConfig::new(40, 9);
    let save = |net: &Net<Flex>| {
        let paths = ["mpk", "safetensors"]
            .map(|extension| folder.path().join("net").with_extension(extension));
        net.clone().save_file(&paths[0], &Named::new()).unwrap();
        net.save_into(&mut SafetensorsStore::from_file(&paths[1]).overwrite(true)).unwrap();
        paths
    };
    let mut target = net(0.0, std::slice::from_ref(&filter));
    let before = output(&target);
    let mut assert_refused = |path: &std::path::Path, tensor: &str| {
        let error = load_file(&mut target, path, Origin::Burn).unwrap_err().to_string();
        assert!(error.contains(tensor) && error.contains("net."), "{error}");
        assert_eq!(output(&target), before);
    };
    for (other, tensor) in [
        (RowConvConfig::new(40, 5), "filters.0.weight"),
        (filter.clone().with_bias(false), "filters.0.bias"),
    ] {
        save(&net(5.0, &[other])).iter().for_each(|path| assert_refused(path, tensor));
    }
    let saved = net(5.0, std::slice::from_ref(&filter));
    for (path, cut) in save(&saved).iter().zip([700, 1000]) {
        let bytes = fs::read(path).unwrap();
        fs::write(path, &bytes[..bytes.len() - cut]).unwrap();
        assert_refused(path, "filters.0.weight");
    }
    assert!(
        load_record(&mut target, net(5.0, &[filter.clone(), filter.clone()]).into_record())
            .is_err()
    );
    assert_eq!(output(&target), before);

    for path in save(&saved) {
        let mut without_bias = net(0.0, &[filter.clone().with_bias(false)]);
        assert!(
            load_file(&mut without_bias, &path, Origin::Burn)
                .unwrap_err()
                .to_string()
                .contains("filters.0.bias")
        );
        load_file(&mut target, path, Origin::Burn).unwrap();
        assert_eq!(output(&target), output(&saved));
    }
}

#[test]
fn a_checkpoint_of_another_type_loads_in_the_modules() {
    let folder = tempfile::tempdir().unwrap();
    let device = Default::default();
    let path = folder.path().join("half.safetensors");
    let config = RowConvConfig::new(2, 3).with_bias(false);
    let mut half = config.init::<Flex>(&device);
    half.weight = half.weight.map(|weight| weight.cast(DType::BF16));
    half.save_into(&mut SafetensorsStore::from_file(&path)).unwrap();

    let mut single = config.init::<NdArray>(&Default::default());
    load_file(&mut single, path, Origin::Burn).unwrap();
    assert_eq!(
        (single.weight.dtype(), values(single.weight.val())),
        (DType::F32, values(half.weight.val()))
    );
}

#[test]
fn a_weight_that_is_saved_transposed_loads() {
    let folder = tempfile::tempdir().unwrap();
    let config = LinearConfig::new(2, 5).with_layout(LinearLayout::Col);
    let path = folder.path().join("linear.mpk");
    let [saved, mut loaded] = [(); 2].map(|()| config.init::<Flex>(&Default::default()));
    let expected = values(saved.forward(random([3, 2])));
    // On Burn 0.22: saved.save_file(&path).unwrap();
    // Only on Burn 0.21.
    saved.save_file(&path, &Named::new()).unwrap();
    // Fresh, then in use.
    for _ in 0..2 {
        load_file(&mut loaded, &path, Origin::Burn).unwrap();
        assert_eq!(values(loaded.forward(random([3, 2]))), expected);
    }
}
