"""The rules for the layers, the functions and the adapters of the backends."""

from derivation import Derivation, replace
from erasure import AUTODIFF, ERASE_B, KINDS, MODULES, PRIMITIVES, STORES, TENSOR_DATA, moved

SOURCE = "crates/burn-convkit/src"

# These differ throughout, so burn-0.22/ has its own.
WRITTEN_TWICE = [
    "compat.rs",
    "backend/extension.rs",
    "backend/runner.rs",
    "checkpoint/record.rs",
    "checkpoint/state_dict/snapshots.rs",
]
ONLY_OLD = ["backend/ndarray.rs", "backend/without_kernels.rs", "plain/tests.rs", "wrapper/**/*.rs"]

# Flex and autodiff are always built, because Burn 0.22 panics on a backend that an operator lacks.
FEATURES = [
    replace(r'(?m)^#\[cfg\(feature = "(autodiff|flex)"\)\]\n', ""),
    replace(r'(?m)^#\[cfg(_attr)?\(.*any\(feature = "ndarray", feature = "flex"\).*\n', ""),
]

IMPORTS = [
    moved("FloatTensor", "burn::tensor::ops", "crate::compat"),
    moved("IntTensor", "burn::tensor::ops", "crate::compat"),
    moved("TensorMetadata", "burn::tensor", "burn::backend"),
    replace(r"use burn::tensor::backend::", "use burn::backend::"),
]

# The adapters lie below Burn's dispatch, where a backend is still a type parameter.
ADAPTERS = [
    replace(r"B::float_device\(&?(\w+)\)", r"\1.device()"),
    # Autodiff.
    replace(r"\.node\.clone\(\)", ".node()"),
    replace(r"\.primitive\.", ".primitive()."),
    # Flex.
    replace(r"dense\.into_vec\(", "dense.try_into_vec("),
    # Fusion.
    moved("Operation", "burn_fusion::stream", "burn_fusion::custom"),
    replace(r"use burn_fusion::stream::\{OperationStreams\}", "use burn_fusion::custom::StreamId"),
    replace(r"use burn_ir::", "use burn_fusion::custom::"),
    replace(r"OperationStreams::with_inputs\(.*\)", "StreamId::current()"),
    replace(
        r"(?s)(fn execute\(.*?\)) \{(.*?)\n    \}",
        r"\1 -> Result<(), burn_fusion::ExecutionError> {\2\nOk(())}",
    ),
]

# One backend serves every runtime.
CUBECL = [
    replace(r"impl<R: CubeRuntime, [^>]*> ", "impl "),
    replace(r"<R: CubeRuntime>|(::)?<R(, F, I, Bool)?>", ""),
    replace(r"use burn_cubecl::\{BoolElement.*", "use burn_cubecl::{CubeBackend, CubeDevice};"),
    replace(r"R::Device", "CubeDevice"),
    replace(r"dtype\.into\(\)(?=\);\n +Plan)", "burn::backend::cubecl::dtype_to_elem_type(dtype)"),
]

DOCS = [
    # A paragraph on backend bounds has no meaning here.
    replace(
        r"(?m)^ *//[/!]\n( *//[/!] .*\n)*? *//[/!] .*`(Convkit)?Backend`.*\n( *//[/!] .*\n)*", ""
    ),
    # The examples name Flex as a device.
    replace(r"use burn::\{backend::Flex, prelude::\*\};", "use burn::prelude::*;"),
    replace(r"(::)?<Flex>|(?<=<)Flex, ", ""),
    replace(r"(?m)^( *//[/!] .*(?:&|device = ))Default::default\(\)", r"\1Device::flex()"),
]

# Each module has one record type, which needs no help from a layer.
RECORDS = [
    replace(r"(?m)^use burn::(nn::conv|record)::.*Record\}?;\n", ""),
    replace(r"(?m)^ *record: (\w+Record|\$record(:ident)?),\n", ""),
    replace(r"(?m)^ *empty_entries: \[.*\],\n", ""),
    replace(r"(?m)^/// - `empty_entries`.*\n", ""),
]

# What was asked of the backend is asked of `compat.rs`.
BACKEND_CALLS = [
    *PRIMITIVES,
    *KINDS,
    replace(r"B::ad_enabled\(", "Device::is_autodiff("),
    replace(r"\bB::(?=float_|int_)", "crate::compat::"),
    replace(r"algorithm_for::<B>\(", "algorithm_for(&device, "),
]

# A store's tensors may be read on any thread.
SHARED_READERS = [
    *STORES,
    replace(r"\brc::Rc\b", "sync::Arc"),
    replace(r"\bRc<dyn (.*)>,", r"Arc<dyn \1 + Send + Sync>,"),
    replace(r"\bRc::", "Arc::"),
]

FRONT = [
    *FEATURES,
    *IMPORTS,
    *DOCS,
    *RECORDS,
    *BACKEND_CALLS,
    *SHARED_READERS,
    *MODULES,
    *TENSOR_DATA,
    *ERASE_B,
]

# The overview is all about the backend parameter, so burn-0.22/ has its own.
WITHOUT_OVERVIEW = replace(r"(?m)^//!.*\n", "")

DERIVATIONS = [
    Derivation(SOURCE, [WITHOUT_OVERVIEW, *FRONT], only=["lib.rs"]),
    Derivation(SOURCE, [*AUTODIFF, *FRONT], only=["parallel/*.rs"]),
    Derivation(
        SOURCE, FRONT, but=["lib.rs", "backend/*.rs", "parallel/*.rs", *WRITTEN_TWICE, *ONLY_OLD]
    ),
    Derivation(
        SOURCE,
        [*FEATURES, *IMPORTS, *ADAPTERS],
        only=["backend/*.rs"],
        but=["backend/cubecl.rs", *WRITTEN_TWICE, *ONLY_OLD],
    ),
    Derivation(SOURCE, CUBECL, only=["backend/cubecl.rs"]),
]
