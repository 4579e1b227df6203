//! Files that are cut short or have a flipped bit.

use super::*;

fn refusal_of(bytes: &[u8]) -> LoadError {
    refusal(&mut net(), |net| load_file(net, file_of(bytes), Origin::PyTorch))
}

fn is_unreadable(kind: &LoadErrorKind) -> bool {
    matches!(kind, LoadErrorKind::Unreadable { .. })
}

/// The file with one bit flipped in the first value of this tensor.
fn flipped(file: &str, tensor: &str) -> Vec<u8> {
    let mut bytes = std::fs::read(state_dict(file)).unwrap();
    let value = (pytorchs(tensor)[0] as f32).to_le_bytes();
    let start = bytes.windows(4).position(|window| window == value).unwrap();
    bytes[start] ^= 1;
    bytes
}

#[test]
fn a_flipped_bit_names_its_tensor() {
    let error = refusal_of(&flipped("plain.pt", "fc.weight"));
    assert_eq!(tensors(&error, is_unreadable), ["fc.weight"]);
}

#[test]
fn a_flipped_bit_in_a_slice_of_a_storage_is_found() {
    let error = refusal_of(&flipped("views.pt", "conv.bias"));
    assert!(is_unreadable(error.kind()), "{error}");
}

#[test]
fn no_flipped_bit_gives_other_weights() {
    let mut bytes = std::fs::read(state_dict("views.pt")).unwrap();
    let mut refused = 0;
    for index in 0..bytes.len() {
        bytes[index] ^= 1 << (index % 8);
        let mut net = net::<Flex>();
        // An archive's padding and dates have no checksum, and do not matter.
        match load_file(&mut net, file_of(&bytes), Origin::PyTorch) {
            Ok(()) => assert_has_the_weights(&net),
            Err(_) => refused += 1,
        }
        bytes[index] ^= 1 << (index % 8);
    }
    assert!(refused > bytes.len() / 3, "{refused} of {}", bytes.len());
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    for name in ["plain.pt", "old_format.pt", "plain.safetensors"] {
        let bytes = std::fs::read(state_dict(name)).unwrap();
        for cut in [1, 4].into_iter().chain((40..bytes.len() - 9).step_by(40)) {
            let error = refusal_of(&bytes[..bytes.len() - cut]);
            assert!(is_unreadable(error.kind()), "{name} less {cut}: {error}");
        }
    }
}

// Only on Burn 0.21.
#[test]
fn a_record_whose_bytes_do_not_fill_its_shape_is_refused() {
    let layer = |outputs| LinearConfig::new(1, outputs).with_bias(false).init(&Default::default());
    let mut bytes = std::fs::read(record_file_of(layer(5))).unwrap();
    let shape = bytes.windows(3).rposition(|window| window == [0x92, 1, 5]).unwrap();
    bytes[shape + 2] = 6;
    let error = refusal(&mut layer(6), |layer| load_file(layer, file_of(&bytes), Origin::Burn));
    assert_eq!(tensors(&error, is_unreadable), ["weight"]);
}
