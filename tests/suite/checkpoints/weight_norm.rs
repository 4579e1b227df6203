//! Weights that PyTorch saved as a magnitude and a direction.

use burn::module::Param;
use burn_convkit::nn::{Conv1d, Conv1dConfig, ConvTranspose1d, ConvTranspose1dConfig};

use super::*;

/// The twin of the network in `make_weight_norm.py`.
#[derive(Module, Debug)]
struct Vocoder<B: Backend> {
    convs: Vec<Conv1d<B>>,
    up: ConvTranspose1d<B>,
}

fn conv() -> Conv1d<Flex> {
    Conv1dConfig::new(2, 3, 4).with_bias(false).init(&Default::default())
}

#[test]
fn both_namings_fold_along_any_axis() {
    for name in ["weight_norm.pt", "parametrized.pt"] {
        let up = ConvTranspose1dConfig::new([3, 2], 4).init(&Default::default());
        let mut net = Vocoder { convs: vec![conv(), conv(), conv()], up };
        load_file(&mut net, state_dict(name), Origin::PyTorch).unwrap();
        for (name, got) in all_values(&net) {
            let want = saved_tensor("fixtures/state_dicts/folded.safetensors", &name);
            assert_close(&got, &want.iter().collect::<Vec<_>>(), 1e-6);
        }
    }
}

#[test]
fn a_missing_or_misshapen_magnitude_is_refused() {
    let direction = ("weight_v", counting(&[3, 2, 4]));
    let alone = safetensors_of(std::slice::from_ref(&direction));
    let error = refusal(&mut conv(), |conv| load_file(conv, &alone, Origin::PyTorch));
    assert_eq!(tensors(&error, |kind| *kind == LoadErrorKind::Missing), ["weight"]);

    let misshapen = safetensors_of(&[("weight_g", counting(&[2, 1, 1])), direction]);
    let error = refusal(&mut conv(), |conv| load_file(conv, &misshapen, Origin::PyTorch));
    assert!(error.to_string().contains("a magnitude of shape [2, 1, 1]"), "{error}");
}

#[test]
fn a_module_that_holds_the_two_parts_gets_them() {
    #[derive(Module, Debug)]
    struct Parts<B: Backend> {
        weight_g: Param<Tensor<B, 3>>,
        weight_v: Param<Tensor<B, 3>>,
    }
    let [weight_g, weight_v] =
        [[3, 1, 1], [3, 2, 4]].map(|shape| Param::from_tensor(random(shape)));
    let mut parts = Parts::<Flex> { weight_g, weight_v };
    let file =
        safetensors_of(&[("weight_g", counting(&[3, 1, 1])), ("weight_v", counting(&[3, 2, 4]))]);
    load_file(&mut parts, &file, Origin::PyTorch).unwrap();
    assert_eq!(values(parts.weight_g.val()), [0.0, 1.0, 2.0]);
}

#[test]
fn the_prefix_of_a_nested_checkpoint_is_suggested() {
    let file = safetensors_of(&[
        ("generator.weight_g", counting(&[3, 1, 1])),
        ("generator.weight_v", counting(&[3, 2, 4])),
    ]);
    let error = refusal(&mut conv(), |conv| load_file(conv, &file, Origin::PyTorch));
    assert!(error.to_string().contains("with_prefix(\"generator\")"), "{error}");
}
