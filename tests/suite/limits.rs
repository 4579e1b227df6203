//! A config file with absurd numbers is refused at once, before anything is allocated for it.

use burn::backend::Flex;
use burn::prelude::*;
use burn_convkit::nn::*;
use burn_convkit::ops::{ConvOptions, FoldOptions, UnfoldOptions, conv3d, unfold};

use crate::support::{panic_message, random};

#[test]
fn absurd_configs_are_refused() {
    macro_rules! assert_refused {
        ($config:ident: $($json:literal)+) => {$(
            let config = $config::load_binary($json.replace("HUGE", "18446744073709551615").as_bytes()).unwrap();
            let message = panic_message(|| config.start());
            assert!(message.contains("limit") || message.contains("it must be from 1 to"), "{message}");
        )+};
    }
    trait Init {
        fn start(&self);
    }
    macro_rules! inits {
        ($($with_device:ident)+; $($without:ident)+) => {
            $(impl Init for $with_device { fn start(&self) { self.init::<Flex>(&Default::default()); } })+
            $(impl Init for $without { fn start(&self) { self.init(); } })+
        };
    }
    inits!(
        Conv2dConfig Conv3dConfig ConvTranspose3dConfig RowConvConfig SparseConvConfig SparseConvTransposeConfig GroupNormConfig BatchNormConfig;
        UnfoldConfig FoldConfig SparsePoolConfig
    );

    assert_refused!(Conv2dConfig: r#"{"channels": [100000, 100000], "kernel_size": [3, 3]}"#);
    assert_refused!(Conv3dConfig:
        r#"{"channels": [1, HUGE], "kernel_size": [1, 1, 1]}"#
        r#"{"channels": [1, 1], "kernel_size": [1000, 1000, 1000]}"#
        r#"{"channels": [1, 1], "kernel_size": [3, 3, 3], "dilation": [1, 1, HUGE]}"#
    );
    assert_refused!(ConvTranspose3dConfig: r#"{"channels": [1, 1], "kernel_size": [1, 1, 1], "stride": [HUGE, 1, 1]}"#);
    assert_refused!(RowConvConfig:
        r#"{"channels": 1000000000, "kernel_size": 1}"#
        r#"{"channels": 1, "kernel_size": 1000000000, "padding": "Causal"}"#
        r#"{"channels": 1, "kernel_size": 3, "padding": {"Explicit": [HUGE, HUGE]}}"#
    );
    assert_refused!(SparseConvConfig: r#"{"channels": [100000, 100000], "kernel_size": [3]}"# r#"{"channels": [HUGE, HUGE], "kernel_size": [3]}"#);
    assert_refused!(SparseConvTransposeConfig: r#"{"channels": [1, 1], "kernel_size": [1000, 1000]}"#);
    assert_refused!(SparsePoolConfig: r#"{"mode": "Max", "kernel_size": [1000, 1000]}"#);
    assert_refused!(GroupNormConfig: r#"{"num_groups": 1, "num_channels": HUGE}"#);
    assert_refused!(BatchNormConfig: r#"{"num_features": 100000000000}"#);
    assert_refused!(UnfoldConfig: r#"{"kernel_size": [100000, 100000]}"#);
    assert_refused!(FoldConfig: r#"{"output_size": [1000000, 1000000], "kernel_size": [1, 1]}"#);
}

#[test]
fn a_result_past_the_limit_is_refused() {
    let padded = ConvOptions::new().with_padding([100_000; 3]);
    let messages = [
        panic_message(|| conv3d::<Flex, 5>(random([1; 5]), random([1; 5]), None, padded)),
        panic_message(|| {
            unfold::<Flex, 4, 2>(
                random([1; 4]),
                UnfoldOptions::new([1000; 2]).with_padding([1000; 2]),
            )
        }),
        FoldOptions::new([1 << 20; 2], [1; 2])
            .with_stride([1 << 20; 2])
            .output_shape::<3, 4>([1; 3])
            .unwrap_err()
            .to_string(),
    ];
    assert!(
        messages
            .iter()
            .all(|message| message.ends_with("more than the limit of 68719476736 elements")),
        "{messages:?}"
    );
}
