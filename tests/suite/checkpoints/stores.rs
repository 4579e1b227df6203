//! Loading through a store.

use burn_convkit::checkpoint::load_weights;
use burn_convkit::store::{ModuleStore, PytorchStore, PytorchStoreError, SafetensorsStore};

use super::*;

#[test]
fn a_pytorch_store_follows_strides_by_either_route() {
    for name in ["channels_last.pt", "views.pt", "old_format_views.pt"] {
        let mut store = PytorchStore::from_file(state_dict(name));
        let mut checked = net::<Flex>();
        load_weights(&mut checked, &mut store, Origin::PyTorch).unwrap();
        assert_has_the_weights(&checked);
        let mut unchecked = net::<Flex>();
        unchecked.load_from(&mut store).unwrap();
        assert_has_the_weights(&unchecked);
    }
}

#[test]
fn a_pytorch_store_refuses_a_damaged_file() {
    let bytes = std::fs::read(state_dict("old_format.pt")).unwrap();
    let path = file_of(&bytes[..bytes.len() - 40]);
    let mut store = PytorchStore::from_file(&path);
    let error = refusal(&mut net(), |net| load_weights(net, &mut store, Origin::PyTorch));
    assert!(matches!(error.kind(), LoadErrorKind::Unreadable { .. }), "{error}");
}

#[test]
fn both_pytorch_stores_heed_their_key_and_renames() {
    let path = state_dict("parallel.pth.tar");
    let mut ours = PytorchStore::from_file(&path)
        .with_top_level_key("model")
        .with_key_remapping(r"^module\.", "");
    let mut theirs = burn_convkit::store::pytorch::store::PytorchStore::from_file(&path)
        .with_top_level_key("model")
        .with_key_remapping(r"^module\.", "");
    assert_eq!(ours.keys().unwrap(), theirs.keys().unwrap());

    let mut from_ours = net::<Flex>();
    load_weights(&mut from_ours, &mut ours, Origin::PyTorch).unwrap();
    assert_has_the_weights(&from_ours);
    let mut from_theirs = net::<Flex>();
    load_weights(&mut from_theirs, &mut theirs, Origin::PyTorch).unwrap();
    assert_has_the_weights(&from_theirs);
}

#[test]
fn a_pytorch_store_has_burn_stores_settings() {
    let mut renumbered = PytorchStore::from_file(state_dict("sequential.pt"));
    assert_eq!(renumbered.keys().unwrap().last().unwrap(), "layers.2.weight");
    let mut exact =
        PytorchStore::from_file(state_dict("sequential.pt")).map_indices_contiguous(false);
    assert_eq!(exact.keys().unwrap().last().unwrap(), "layers.4.weight");

    let mut net = net::<Flex>();
    let mut filtered = PytorchStore::from_file(state_dict("plain.pt")).with_regex("^fc");
    assert_eq!(net.load_from(&mut filtered).unwrap().applied, ["fc.weight", "fc.bias"]);
    assert!(matches!(net.load_from(&mut exact), Err(PytorchStoreError::TensorNotFound(_))));
    assert_eq!(net.load_from(&mut exact.allow_partial(true)).unwrap().missing.len(), 8);
}

#[test]
fn a_safetensors_store_heeds_its_renames() {
    let mut store =
        SafetensorsStore::from_file(state_dict("plain.safetensors")).with_key_remapping("^fc.", "");
    let mut layer = net::<Flex>().fc;
    load_weights(&mut layer, &mut store, Origin::PyTorch).unwrap();
    assert_eq!(values(layer.weight.val().transpose()), pytorchs("fc.weight"));
}
