"""The rules for the conformance runner, the benchmark, an example, and what they share."""

from derivation import Derivation, replace
from erasure import ERASE_B, MODULES, PRIMITIVES, STORES, TENSOR_DATA, gone

# Autodiff is a property of a device, and no longer a type around the backend.
AUTODIFF = [
    gone("Autodiff", "burn::backend"),
    gone("AutodiffBackend", "burn::tensor::backend"),
    gone("AutodiffModule", "burn::module"),
    gone("ConvkitAutodiffBackend", "burn_convkit"),
    gone("Optimizer", "burn::optim"),
    replace(r"((?:::<Autodiff<B>>|Trained::new).*)device\)", r"\1&device.clone().autodiff())"),
    replace(r"\bAutodiffModule<", "Module<"),
    replace(r"::InnerModule\b", ""),
    replace(r"Autodiff<B>|B::InnerBackend", "B"),
    replace(r"AutodiffBackend\b", "Backend"),
]

# What was asked of the backend is asked of the device.
DEVICE = [
    replace(r"B::(sync|seed|supports_dtype)\(&?([\w.]+(?:\(\))?)(?:, )?", r"\2.\1("),
    replace(r"B::name\((\w+)\)", r'format!("{\1:?}")'),
    replace(r"\.into_scalar\(\)\.elem\(\)", ".into_scalar()"),
]

CONFORMANCE = [
    replace(r"&(self\.data\(name\)\?\.shape)", r"\1()"),
    replace(r"algorithm_for::<B>\(", "algorithm_for(case.device(), "),
]

BENCHMARK = [
    # Its unit tests run on Burn 0.21.
    replace(r"(?m)^(///.*\n)*#\[(cfg\(test\)|test)\]\n(.*\n)*?\}\n", ""),
    gone("Convkit", "burn_convkit"),
    gone("set_default_dtypes", "burn::tensor"),
    replace(r' +// NdArray .*\n(.*) if !B::name\(.*"ndarray"\)', r"\1"),
    replace(r"Network<_>", "Network"),
    replace(r'include_str!\("', r"\g<0>../../../../crates/convkit-bench/src/"),
    # Burn's pools and its interpolation take one struct of options.
    replace(
        r"(max|avg)_pool2d\((.*), kernel, stride, padding, (\[1; 2\]|true), false\)",
        lambda call: (
            f"{call[1]}_pool2d({call[2]}, burn::tensor::ops::{call[1].title()}PoolOptions"
            "::new(kernel).with_stride(stride).with_padding(padding))"
        ),
    ),
    replace(r"size,\s+(InterpolateOptions::new\(mode\))", r"\1.with_output_size(size)"),
    *PRIMITIVES,
    replace(
        r"\bB::float_", "<burn::backend::Dispatch as burn::backend::ops::FloatTensorOps<_>>::float_"
    ),
    # Only a device with autodiff takes the request.
    replace(r"(\], device\))\.require_grad\(\)", r"\1.set_require_grad(device.is_autodiff())"),
    *STORES,
    replace(r"snapshot\.to_data\(\)", "burn_convkit::store::bridge::to_data(snapshot)"),
    replace(r"\b(input|got)\.shape\b(?!\()", r"\1.shape()"),
]

PROGRAM = [*AUTODIFF, *DEVICE, *MODULES, *TENSOR_DATA, *ERASE_B]

DERIVATIONS = [
    Derivation(
        "crates/convkit-harness/src",
        PROGRAM,
        only=["files.rs", "palette.rs", "save.rs", "steps.rs", "testing.rs"],
    ),
    Derivation("tests/src", [*CONFORMANCE, *PROGRAM]),
    Derivation("crates/convkit-bench/src", [*BENCHMARK, *PROGRAM]),
    Derivation("examples/segment3d/src", PROGRAM),
    Derivation(
        "examples/segment3d/tests",
        [replace("--backend ndarray", "--backend flex")],
        only=["command_line.rs"],
    ),
]
