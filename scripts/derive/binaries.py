"""The rules for the conformance runner, the benchmark, an example, and what they share."""

from derivation import Derivation, replace
from erasure import AUTODIFF, ERASE_B, MODULES, PRIMITIVES, STORES, TENSOR_DATA, gone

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

# One type of optimiser serves every module.
TRAINING = [replace(r"\bAdam<B, M>", "Adam")]

PROGRAM = [*AUTODIFF, *DEVICE, *MODULES, *TENSOR_DATA, *ERASE_B]

DERIVATIONS = [
    Derivation(
        "crates/convkit-harness/src",
        [*TRAINING, *PROGRAM],
        but=["lib.rs", "backend.rs", "gradient.rs", "markdown.rs", "weights.rs", "*/mpi.rs"],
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
