//! The many ways in which PyTorch's users save the same weights.

use burn::backend::Autodiff;
use burn_convkit::checkpoint::Loader;

use std::error::Error;
use std::panic::UnwindSafe;

use super::*;

on_every_backend!(views_load_as_their_values);

fn views_load_as_their_values<B: Backend>() {
    for name in ["channels_last.pt", "views.pt", "old_format_views.pt"] {
        let mut net = net::<B>();
        load_file(&mut net, state_dict(name), Origin::PyTorch).unwrap();
        assert_has_the_weights(&net);
    }
}

#[test]
fn every_form_of_file_loads_whatever_its_name() {
    let folder = tempfile::tempdir().unwrap();
    for name in [
        "plain.pt",
        "plain.safetensors",
        "whole_module.pt",
        "protocol4.pt",
        "old_format.pt",
        "no_checksums.pt",
        "unused_fp8.safetensors",
    ] {
        for new_name in [name, "a.ckpt", "a.bin", "a.pth.tar", "a.pt", "a.safetensors", "a"] {
            let path = folder.path().join(new_name);
            std::fs::copy(state_dict(name), &path).unwrap();
            let mut net = net::<Flex>();
            load_file(&mut net, path, Origin::PyTorch).unwrap();
            assert_has_the_weights(&net);
        }
    }
}

#[test]
fn nested_weights_load_with_the_prefix_that_the_error_gives() {
    for (name, expected) in [
        ("training.ckpt", vec!["state_dict"]),
        ("training_protocol4.ckpt", vec!["state_dict"]),
        ("parallel.pth.tar", vec!["ema.module", "model.module"]),
    ] {
        let mut net = net::<Flex>();
        let error = refusal(&mut net, |net| load_file(net, state_dict(name), Origin::PyTorch));
        let LoadErrorKind::Nested { prefixes, .. } = error.kind() else { panic!("{error}") };
        assert_eq!(prefixes, &expected);
        let prefix = prefixes.last().unwrap();
        assert!(error.to_string().contains(&format!("with_prefix(\"{prefix}\")")), "{error}");

        let loader = Loader::new(Origin::PyTorch).with_prefix(prefix);
        loader.load_file(&mut net, state_dict(name)).unwrap();
        assert_has_the_weights(&net);
    }
}

#[test]
fn renames_apply_after_the_prefix_and_may_not_collide() {
    let path = state_dict("parallel.pth.tar");
    let mut net = net::<Flex>();
    let loader = Loader::new(Origin::PyTorch);
    let colliding = loader.clone().with_rename(r"^(model|ema)\.module\.", "");
    let error = refusal(&mut net, |net| colliding.load_file(net, &path));
    assert_eq!(tensors(&error, |kind| *kind == LoadErrorKind::Duplicate).len(), 8);
    let invalid = loader.clone().with_rename("(", "");
    let error = refusal(&mut net, |net| invalid.load_file(net, &path));
    assert!(matches!(error.kind(), LoadErrorKind::Unsupported { .. }), "{error}");

    let loader = loader.with_prefix("model.").with_rename(r"^module\.(.*)", "$1");
    loader.load_file(&mut net, &path).unwrap();
    assert_has_the_weights(&net);
}

#[test]
fn a_backbone_loads_from_a_whole_network() {
    #[derive(Module, Debug)]
    struct Backbone<B: Backend> {
        conv: Conv2d<B>,
        fc: Option<Linear<B>>,
    }
    let mut backbone = Backbone::<Flex> { conv: net().conv, fc: None };
    load_file(&mut backbone, state_dict("plain.pt"), Origin::PyTorch).unwrap();
    assert_eq!(values(backbone.conv.weight.val()), pytorchs("conv.weight"));
}

#[test]
fn a_load_keeps_gradient_flags_and_ids_and_outlasts_pending_moments() {
    let mut net = net::<Autodiff<Flex>>();
    net.conv = net.conv.no_grad();
    net.norm.running_mean.update(random([4]));
    let id = net.fc.weight.id;
    load_file(&mut net, state_dict("plain.pt"), Origin::PyTorch).unwrap();
    assert!(net.fc.weight.is_require_grad() && !net.conv.weight.is_require_grad());
    assert_eq!(net.fc.weight.id, id);
    assert_eq!(values(net.norm.running_mean.value_sync()), pytorchs("norm.running_mean"));
}

#[test]
fn an_absent_or_foreign_file_is_named_as_such() {
    fn assert_traits<T: Clone + Eq + Error + Send + Sync + UnwindSafe + 'static>(_: &T) {}
    let error = refusal(&mut net(), |net| load_file(net, "absent.pt", Origin::PyTorch));
    assert_traits(&error);
    assert!(matches!(error.kind(), LoadErrorKind::Io { kind: std::io::ErrorKind::NotFound, .. }));
    assert!(error.to_string().contains("absent.pt"), "{error}");
    let source = error.source().unwrap().downcast_ref::<std::io::Error>().unwrap();
    assert!(source.raw_os_error().is_some(), "{source}");

    let positional = fixture("fixtures/stored/conv2d.bin");
    let error = refusal(&mut net(), |net| load_file(net, positional, Origin::Burn));
    assert!(matches!(error.kind(), LoadErrorKind::Unsupported { .. }), "{error}");
    // Only on Burn 0.21.
    assert!(error.to_string().contains("load_record"), "{error}");
    assert!(error.source().is_none());
}
