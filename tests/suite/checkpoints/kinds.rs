//! Floats, integers and booleans.

use burn::module::{Param, ParamId};
use burn::tensor::BasicOps;
use burn_convkit::checkpoint::{PytorchStore, load_weights};
use burn_convkit::store::SafetensorsStore;

use super::*;

on_every_backend!(integers_and_booleans_take_the_modules_types);

#[derive(Module, Debug)]
struct Mixed<B: Backend> {
    float: Param<Tensor<B, 1>>,
    int: Param<Tensor<B, 1, Int>>,
    bool: Param<Tensor<B, 1, Bool>>,
}

fn zeros<B: Backend, K: BasicOps<B>>() -> Tensor<B, 1, K> {
    Tensor::zeros([2], &Default::default())
}

fn mixed<B: Backend>() -> Mixed<B> {
    Mixed {
        float: Param::initialized(ParamId::new(), zeros()),
        int: Param::initialized(ParamId::new(), zeros()),
        bool: Param::initialized(ParamId::new(), zeros()),
    }
}

fn one_of_each(int: i64) -> [TensorData; 3] {
    [TensorData::from([0.5f32, 2.0]), TensorData::from([-3, int]), TensorData::from([true, false])]
}

fn saved_as([float, int, bool]: [TensorData; 3]) -> TempPath {
    safetensors_of(&[("float", float), ("int", int), ("bool", bool)])
}

fn is_wrong_type(kind: &LoadErrorKind) -> bool {
    matches!(kind, LoadErrorKind::WrongType { .. })
}

fn integers_and_booleans_take_the_modules_types<B: Backend>() {
    let mut loaded = mixed::<B>();
    load_file(&mut loaded, saved_as(one_of_each(7)), Origin::PyTorch).unwrap();
    // Through Burn's own way of saving them, too.
    let path = file_of(&[]);
    loaded.save_into(&mut SafetensorsStore::from_file(&path).overwrite(true)).unwrap();
    let mut again = mixed::<B>();
    load_file(&mut again, path, Origin::Burn).unwrap();
    for module in [loaded, again] {
        assert_eq!(module.int.dtype(), zeros::<B, Int>().dtype());
        assert_eq!(values(module.int.val().float()), [-3.0, 7.0]);
        assert_eq!(values(module.bool.val().float()), [1.0, 0.0]);
    }
}

#[test]
fn integers_and_booleans_are_refused_where_the_module_has_floats() {
    let path = state_dict("wrong_kinds.pt");
    let expected =
        ["conv.weight", "conv.bias", "norm.running_mean", "norm.running_var", "fc.weight"];
    let mut theirs = burn_convkit::store::pytorch::store::PytorchStore::from_file(&path);
    let mut ours = PytorchStore::from_file(&path);
    for error in [
        refusal(&mut net(), |net| load_file(net, &path, Origin::PyTorch)),
        refusal(&mut net(), |net| load_weights(net, &mut theirs, Origin::PyTorch)),
        refusal(&mut net(), |net| load_weights(net, &mut ours, Origin::PyTorch)),
    ] {
        assert_eq!(tensors(&error, is_wrong_type), expected);
    }
}

#[test]
fn no_kind_loads_as_another() {
    for shift in [1, 2] {
        let mut saved = one_of_each(7);
        saved.rotate_left(shift);
        let path = saved_as(saved);
        let mut store = SafetensorsStore::from_file(&path);
        for error in [
            refusal(&mut mixed(), |module| load_file(module, &path, Origin::Burn)),
            refusal(&mut mixed(), |module| load_weights(module, &mut store, Origin::PyTorch)),
        ] {
            assert_eq!(tensors(&error, is_wrong_type), ["float", "int", "bool"]);
        }
    }
}

#[test]
fn no_kind_in_a_record_loads_as_another() {
    #[derive(Module, Debug)]
    struct Shifted<B: Backend> {
        bool: Param<Tensor<B, 1>>,
        float: Param<Tensor<B, 1, Int>>,
        int: Param<Tensor<B, 1, Bool>>,
    }
    let Mixed { float, int, bool } = mixed::<Flex>();
    let mut shifted = Shifted { bool: float, float: int, int: bool };
    let error =
        refusal(&mut shifted, |module| load_file(module, record_file_of(mixed()), Origin::Burn));
    assert_eq!(tensors(&error, is_wrong_type), ["bool", "float", "int"]);
    let error =
        refusal(&mut mixed(), |module| load_file(module, record_file_of(shifted), Origin::Burn));
    assert_eq!(tensors(&error, is_wrong_type), ["float", "int", "bool"]);
}

#[test]
fn an_integer_that_the_modules_type_cannot_hold_is_refused() {
    load_file(&mut mixed::<Flex>(), saved_as(one_of_each(-(1 << 31))), Origin::PyTorch).unwrap();
    let path = saved_as(one_of_each(1 << 31));
    let error = refusal(&mut mixed(), |module| load_file(module, path, Origin::PyTorch));
    assert_eq!(error.tensor(), Some("int"));
    assert!(matches!(error.kind(), LoadErrorKind::OutOfRange { value: 2147483648, .. }), "{error}");
}

#[test]
fn each_float_takes_the_type_of_its_own_place() {
    let mut net = net::<Flex>();
    net.conv.weight = net.conv.weight.map(|weight| weight.cast(DType::F16));
    load_file(&mut net, state_dict("plain.pt"), Origin::PyTorch).unwrap();
    assert_eq!(net.conv.weight.dtype(), DType::F16);
    assert_close(&values(net.conv.weight.val()), &pytorchs("conv.weight"), 1e-3);
    assert_eq!(values(net.norm.gamma.val()), pytorchs("norm.weight"));
}

#[test]
fn a_type_that_burn_lacks_is_named_where_it_is_needed() {
    let view = TensorView::new(Dtype::F8_E4M3, vec![1, 1], &[0]).unwrap();
    let path = file_of(&safetensors::serialize([("weight", view)], None).unwrap());
    let mut layer = LinearConfig::new(1, 1).with_bias(false).init(&Default::default());
    let error = refusal(&mut layer, |layer| load_file(layer, path, Origin::PyTorch));
    assert_eq!(error.tensor(), Some("weight"));
    assert!(error.to_string().contains("F8_E4M3"), "{error}");
}
