"""The rules for the tests of the public API.

A test names its backend by a type. Here it takes `device()`, which the test's runner sets, and a
call that names another type runs `on` that type's device.
"""

import re

from binaries import PROGRAM
from derivation import Derivation, replace
from erasure import KINDS, STORES

# The files that are not listed run only on Burn 0.21.
FILES = [
    *["support.rs", "plans.rs", "conformance.rs", "kernels_run.rs", "stored.rs"],
    *["activations.rs", "cat.rs", "columns.rs", "empty.rs", "faults.rs", "limits.rs"],
    *["norm.rs", "pool.rs", "resample.rs", "row.rs", "streams.rs", "winograd.rs"],
    *["parallel.rs", "tiled.rs"],
    *["sparse.rs", "sparse_errors.rs", "sparse_networks.rs", "checkpoints/*.rs"],
]

BACKEND = r"(?:burn::backend::)?(Flex|Wgpu)\b"
NAMED = rf"Autodiff<(?:B|{BACKEND})>|{BACKEND}"
# Up to the parenthesis that opens the arguments.
CALL = re.compile(rf"(\.?)\b[\w:]+::<({NAMED})[^()<>]*>(?:::\w+)?\(")
DEFAULT_DEVICE = r"&device\(\)"


def device_of(backend: str) -> str:
    named = re.search(BACKEND, backend)
    device = f"{named[1].lower()}()" if named else "device()"
    return f"{device}.autodiff()" if backend.startswith("Autodiff") else device


def closing_parenthesis(text: str, start: int) -> int:
    depth = 1
    for parenthesis in re.finditer(r"[()]", text[start:]):
        depth += 1 if parenthesis[0] == "(" else -1
        if depth == 0:
            return start + parenthesis.end()
    raise ValueError("a call is not closed")


def calls_on_their_devices(text: str) -> str:
    """The last call goes first, so that a rewrite moves no call that is yet to come."""
    for call in reversed(list(CALL.finditer(text))):
        end = closing_parenthesis(text, call.end())
        device = device_of(call[2])
        rewritten, count = re.subn(DEFAULT_DEVICE, f"&{device}", text[call.start() : end])
        if count == 0 and not call[1]:
            rewritten = f"on({device}, || {rewritten})"
        text = text[: call.start()] + rewritten + text[end:]
    return text


DEVICES = [
    replace(r"\A(//!.*\n)+", r"\g<0>\nuse crate::devices::*;\n"),
    replace(r"(?m)^ *let device = &?Default::default\(\);\n", ""),
    replace(r"&Default::default\(\)|&device\b(?![.(])", "&device()"),
    replace(r"\bdevice\)", "&device())"),
    # NdArray has no kernels here. `dispatch.rs` runs the conformance cases on it.
    replace(r"(?m)^ *\w+::<NdArray>\(.*\);\n(?= *\w+::<Flex>)", ""),
    replace(r"<NdArray\b", "<Flex"),
    calls_on_their_devices,
    replace(r"(?m)^use burn::(backend|record)\b[^;]*;\n", ""),
    replace(rf"(?<=<){NAMED}(?=[,>])", "B"),
    replace(r"\bB::Gradients|<B as AutodiffBackend>::Gradients", "burn::tensor::Gradients"),
    replace(r"Module::<B>::", "Module::"),
    replace(r"<_, (?=\d)", "<"),
    replace(r"algorithm_for::<B>\(", "algorithm_for(&device(), "),
    replace(r"\.require_grad\(\)", ".autodiff().require_grad()"),
    replace(r"Tensor::require_grad", "|leaf| leaf.autodiff().require_grad()"),
]

CHECKPOINTS = [
    *KINDS,
    *STORES,
    replace(r"\.full_path\(\)", ".name.clone()"),
    replace(r"\.to_data\(\)\s*\.unwrap\(\)", ".data()"),
]

# The cases and the fixtures stay with the source.
FIXTURES = [replace(r'env!\("CARGO_MANIFEST_DIR"\)\)', r'\g<0>.join("../../tests")')]

# A call that has lost its parameter may need no closure.
TIDY = replace(r"\|\| (\w+)\(\)\)", r"\1)")

RULES = [*DEVICES, *CHECKPOINTS, *FIXTURES, *PROGRAM, TIDY]
DERIVATIONS = [Derivation("tests/suite", RULES, only=FILES)]
