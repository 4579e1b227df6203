//! Which layer a saved tensor goes to, and in which layout.

use burn::module::Param;
use burn::nn::{LayerNormConfig, LinearLayout, Relu, RmsNormConfig};
use burn_convkit::checkpoint::{PytorchStore, load_weights};
use burn_convkit::nn::{GroupNormConfig, SparseConvConfig, SparseConvTransposeConfig};

use super::*;

#[derive(Module, Debug)]
#[allow(clippy::large_enum_variant, reason = "Burn has no `Module` for a box")]
enum Layer<B: Backend> {
    Linear(Linear<B>),
    Relu(Relu),
}

#[derive(Module, Debug)]
struct Sequential<B: Backend> {
    layers: Vec<Layer<B>>,
}

/// `L` is a linear layer, and `r` an activation.
fn sequential(layers: &str) -> Sequential<Flex> {
    let layer = |letter| match letter {
        'L' => Layer::Linear(LinearConfig::new(1, 1).with_bias(false).init(&Default::default())),
        _ => Layer::Relu(Relu),
    };
    Sequential { layers: layers.chars().map(layer).collect() }
}

fn weights(module: &impl Module<Flex>) -> Vec<f64> {
    all_values(module).into_values().flatten().collect()
}

#[test]
fn exact_indices_come_before_renumbering_in_every_format() {
    for (layers, expected) in [
        ("LrL", vec![0.0, 2.0]),
        ("LrLrL", vec![0.0, 2.0, 4.0]),
        ("LLL", vec![0.0, 2.0, 4.0]),
        ("LL", vec![0.0, 2.0]),
        ("LrrLL", vec![0.0, 2.0, 4.0]),
    ] {
        for name in ["sequential.pt", "sequential.safetensors"] {
            let mut module = sequential(layers);
            load_file(&mut module, state_dict(name), Origin::PyTorch).unwrap();
            assert_eq!(weights(&module), expected, "{layers} from {name}");
        }
        let mut module = sequential(layers);
        let mut store = PytorchStore::from_file(state_dict("sequential.pt"));
        load_weights(&mut module, &mut store, Origin::PyTorch).unwrap();
        assert_eq!(weights(&module), expected, "{layers} from a store");
    }
}

#[test]
fn each_list_is_renumbered_by_itself() {
    let saved = ["0.layers.0", "0.layers.2", "0.layers.4", "3.layers.1", "3.layers.10"];
    let names = saved.map(|layer| format!("{layer}.weight"));
    let numbered = names.iter().zip(1u8..);
    let tensors: Vec<_> =
        numbered.map(|(name, n)| (&**name, TensorData::from([[f32::from(n)]]))).collect();
    let mut blocks = vec![sequential("LrL"), sequential("LL")];
    load_file(&mut blocks, safetensors_of(&tensors), Origin::PyTorch).unwrap();
    assert_eq!(weights(&blocks), [1.0, 2.0, 4.0, 5.0]);
}

#[test]
fn a_list_with_too_few_saved_layers_or_a_skipped_one_is_refused() {
    let path = state_dict("sequential.pt");
    let error = refusal(&mut sequential("LrLrLrL"), |it| load_file(it, &path, Origin::PyTorch));
    assert_eq!(tensors(&error, |kind| *kind == LoadErrorKind::Missing), ["layers.6.weight"]);
    let error = refusal(&mut sequential("LrrrL"), |it| load_file(it, &path, Origin::PyTorch));
    assert_eq!(tensors(&error, |kind| *kind == LoadErrorKind::Unexpected), ["layers.2.weight"]);
}

/// Loads tensors of these names and shapes, of which exactly `expected` have no place.
#[track_caller]
fn assert_unexpected(
    layer: impl Module<Flex>,
    origin: Origin,
    saved: &[(&str, &[usize])],
    expected: &[&str],
) {
    let saved: Vec<_> = saved.iter().map(|&(name, shape)| (name, counting(shape))).collect();
    let error = refusal(&mut vec![layer], |it| load_file(it, safetensors_of(&saved), origin));
    assert_eq!(tensors(&error, |kind| *kind == LoadErrorKind::Unexpected), expected);
}

#[test]
fn a_saved_parameter_that_its_layer_has_no_place_for_is_refused() {
    use Origin::{Burn, MinkowskiEngine, PyTorch};
    let device = &Default::default();
    let linear = || LinearConfig::new(2, 2).with_bias(false).init(device);
    let plain_norm = || GroupNormConfig::new(1, 2).with_affine(false).init(device);
    let affine: &[(&str, &[usize])] = &[("0.weight", &[2]), ("0.bias", &[2])];

    assert_unexpected(linear(), PyTorch, &[("0.weight", &[2, 2]), ("0.bias", &[2])], &["0.bias"]);
    assert_unexpected(plain_norm(), PyTorch, affine, &["0.bias", "0.weight"]);
    assert_unexpected(plain_norm(), Burn, &[("0.gamma", &[2])], &["0.gamma"]);
    assert_unexpected(RmsNormConfig::new(2).init(device), PyTorch, affine, &["0.bias"]);
    let unbiased = LayerNormConfig::new(2).with_bias(false).init(device);
    assert_unexpected(unbiased, PyTorch, affine, &["0.bias"]);
    assert_unexpected(
        GroupNormConfig::new(1, 2).init(device),
        PyTorch,
        &[("0.weight", &[2]), ("0.bias", &[2]), ("0.running_mean", &[2])],
        &["0.running_mean"],
    );
    assert_unexpected(
        linear(),
        MinkowskiEngine,
        &[("0.linear.weight", &[2, 2]), ("0.linear.bias", &[2])],
        &["0.linear.bias"],
    );
    assert_unexpected(
        SparseConvConfig::new([2, 2], [3]).init(device),
        MinkowskiEngine,
        &[("0.kernel", &[3, 2, 2]), ("0.bias", &[1, 2])],
        &["0.bias"],
    );
}

#[derive(Module, Debug)]
struct WithBuffer<B: Backend> {
    mean: Tensor<B, 1>,
    in_proj_weight: Param<Tensor<B, 1>>,
    in_proj_bias: Option<Param<Tensor<B, 1>>>,
}

fn with_buffer() -> WithBuffer<Flex> {
    let ones = Tensor::<Flex, 1>::ones([2], &Default::default());
    WithBuffer { mean: ones.clone(), in_proj_weight: Param::from_tensor(ones), in_proj_bias: None }
}

#[test]
fn a_saved_buffer_is_left_out_if_the_module_holds_it_as_a_plain_tensor() {
    let path = safetensors_of(&[("mean", counting(&[2])), ("in_proj_weight", counting(&[2]))]);
    let mut module = with_buffer();
    load_file(&mut module, path, Origin::PyTorch).unwrap();
    assert_eq!(values(module.in_proj_weight.val()), [0.0, 1.0]);
    assert_eq!(values(module.mean), [1.0, 1.0]);
}

#[test]
fn a_bias_without_a_place_is_refused_beside_such_a_buffer() {
    assert_unexpected(
        with_buffer(),
        Origin::PyTorch,
        &[("0.mean", &[2]), ("0.in_proj_weight", &[2]), ("0.in_proj_bias", &[2])],
        &["0.in_proj_bias"],
    );
}

#[test]
fn a_linear_layer_of_either_layout_gets_pytorchs_matrix() {
    for layout in [LinearLayout::Row, LinearLayout::Col] {
        for inputs in [2, 3] {
            let config = LinearConfig::new(inputs, 3).with_bias(false).with_layout(layout);
            let mut layer = config.init::<Flex>(&Default::default());
            let saved = counting(&[3, inputs]);
            let path = safetensors_of(&[("weight", saved.clone())]);
            load_file(&mut layer, path, Origin::PyTorch).unwrap();
            let matrix = layer.forward(Tensor::<Flex, 2>::eye(inputs, &Default::default()));
            assert_eq!(values(matrix.transpose()), saved.iter().collect::<Vec<f64>>());
        }
    }
}

#[test]
fn a_load_mapper_applies_once_and_one_that_panics_changes_nothing() {
    let load = |net: &mut Net<Flex>| load_file(net, state_dict("plain.pt"), Origin::PyTorch);
    let mut net = net();
    net.conv.weight = net.conv.weight.load_mapper(|weight| -weight);
    let mut panicking = net.clone();
    panicking.fc.weight = panicking.fc.weight.load_mapper(|_| panic!("not today"));
    let error = refusal(&mut panicking, load);
    assert!(matches!(error.kind(), LoadErrorKind::Refused { reason, .. } if reason == "not today"));

    load(&mut net).unwrap();
    assert_eq!(values(-net.conv.weight.val()), pytorchs("conv.weight"));
}

fn load_spconv(layer: &mut impl Module<Flex>, shape: &[usize]) -> Result<(), LoadError> {
    load_file(layer, safetensors_of(&[("weight", counting(shape))]), Origin::Spconv)
}

#[test]
fn an_spconv_kernel_of_the_same_volume_and_another_shape_is_refused() {
    let device = &Default::default();
    let mut conv = SparseConvConfig::new([2, 4], [3, 1, 3]).init(device);
    let mut transposed = SparseConvTransposeConfig::new([2, 4], [3, 1, 3]).init(device);
    for shape in [&[4, 1, 3, 3, 2][..], &[4, 9, 1, 1, 2], &[4, 3, 3, 2], &[4, 9, 2]] {
        for error in [
            refusal(&mut conv, |layer| load_spconv(layer, shape)),
            refusal(&mut transposed, |layer| load_spconv(layer, shape)),
        ] {
            let LoadErrorKind::WrongShape { saved, needed, .. } = error.kind() else {
                panic!("{error}")
            };
            assert_eq!(saved, shape);
            assert_eq!(needed, &[4, 3, 1, 3, 2]);
        }
    }
}

#[test]
fn spconvs_pointwise_buffer_is_read_as_it_lies_unless_it_has_a_stride() {
    let device = &Default::default();
    for (stride, expected) in [(1, [0., 1., 2., 3., 4., 5.]), (2, [0., 2., 4., 1., 3., 5.])] {
        let mut conv = SparseConvConfig::new([2, 3], [1; 3]).with_stride([stride; 3]).init(device);
        load_spconv(&mut conv, &[3, 1, 1, 1, 2]).unwrap();
        assert_eq!(weights(&conv), expected);
        let config = SparseConvTransposeConfig::new([2, 3], [1; 3]).with_stride([stride; 3]);
        let mut transposed = config.init(device);
        load_spconv(&mut transposed, &[3, 1, 1, 1, 2]).unwrap();
        assert_eq!(weights(&transposed), expected);
    }
}
