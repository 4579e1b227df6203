"""The rules for the programs: the conformance runner, an example, and what they share."""

from derivation import Derivation, replace
from erasure import ERASE_B, MODULES, TENSOR_DATA, gone

# Autodiff is a property of a device, and no longer a type around the backend.
AUTODIFF = [
    gone("Autodiff", "burn::backend"),
    gone("AutodiffBackend", "burn::tensor::backend"),
    gone("AutodiffModule", "burn::module"),
    gone("ConvkitAutodiffBackend", "burn_convkit"),
    gone("Optimizer", "burn::optim"),
    replace(r"(train::<Autodiff<B>>\(.*)device\)", r"\1&device.clone().autodiff())"),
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

PROGRAM = [*AUTODIFF, *DEVICE, *MODULES, *TENSOR_DATA, *ERASE_B]

DERIVATIONS = [
    Derivation(
        "crates/convkit-harness/src",
        PROGRAM,
        only=["files.rs", "palette.rs", "save.rs", "steps.rs", "testing.rs"],
    ),
    Derivation("tests/src", [*CONFORMANCE, *PROGRAM]),
    Derivation("examples/segment3d/src", PROGRAM),
    Derivation(
        "examples/segment3d/tests",
        [replace("--backend ndarray", "--backend flex")],
        only=["command_line.rs"],
    ),
]
