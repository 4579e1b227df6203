"""The rules for any code that uses Burn's tensors. On Burn 0.22 they have no backend parameter."""

import re

from derivation import Rule, replace


def moved(name: str, old: str, new: str) -> Rule:
    """Imports `name` from the module `new`, where it was imported from `old`."""

    def rewrite(match: re.Match[str]) -> str:
        names = [listed.strip() for listed in (match[1] or match[2]).split(",")]
        if name not in names:
            return match[0]
        others = ", ".join(other for other in names if other not in (name, ""))
        kept = f"use {old}::{{{others}}};\n" if others else ""
        return kept + (f"use {new}::{name};\n" if new else "")

    return replace(rf"(?m)^use {old}::(?:\{{([\w\s,]*)\}}|(\w+));\n", rewrite)


def gone(name: str, old: str) -> Rule:
    """Removes the import of `name`."""
    return moved(name, old, "")


def skip_settings(module: re.Match[str]) -> str:
    head, body = module.groups()
    return head + re.sub(r"(pub \$field:|^ +(?=\w+:))", r"#[module(skip)] \1", body, flags=re.M)


def with_device_type(text: str) -> str:
    path = "" if "prelude::*" in text else "burn::tensor::"
    return re.sub(r"\bB::Device\b", f"{path}Device", text)


def without_unused_prelude(text: str) -> str:
    """Some files took only `Backend` from Burn's prelude. The macros of layers take more."""
    code = re.sub(r"//.*", "", text)
    if re.search(r"\b(Tensor|TensorData|Device|Module|Shape|Config|load_binary)\b|_layer!", code):
        return text
    return re.sub(r"(?m)^use burn::prelude::\*;\n", "", text)


BACKEND = r"B: (?:\$crate::backend::)?(?:Convkit)?Backend"

# `Tensor<B, D>` becomes `Tensor<D>`, and so on for every type, function and `impl`.
ERASE_B = [
    replace(rf"<{BACKEND}>", ""),
    replace(rf"{BACKEND},\s+", ""),
    replace(rf", {BACKEND}\b", ""),
    replace(r"(::)?<B>", ""),
    replace(r"<B,\s+", "<"),
    replace(r"(<[\w' ,]+), B(?=[,>])", r"\1"),
    with_device_type,
    gone("ConvkitBackend", "crate::backend"),
    gone("ConvkitBackend", "burn_convkit"),
    without_unused_prelude,
]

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

# A module without parameters cannot derive `Clone`, and must say that its fields are no modules.
MODULES = [
    replace(r"(?s)(derive\(Module, Clone[^{;]*\{\n)(.*?\n *\})", skip_settings),
    replace(r"derive\(Module, Clone, ", "derive(Module, "),
]

# The fields of `TensorData` have become methods.
TENSOR_DATA = [
    replace(r"\b(data|magnitude|direction|matrix|want)\.(shape|dtype)\b(?!\()", r"\1.\2()"),
]

# Below a tensor lies one type for all backends and kinds.
PRIMITIVES = [
    replace(r"\.into_primitive\(\)\.tensor\(\)", ".dequantize().into_dispatch()"),
    replace(r"TensorPrimitive::Float\((\w+|B::.*?\))\)", r"\1"),
    replace(r"\b(into|from)_primitive\b", r"\1_dispatch"),
    gone("TensorPrimitive", "burn::tensor"),
    replace(r"\bTensorPrimitive<B>", "burn::backend::DispatchTensor"),
]

# The bound on a tensor's kind has another name.
KINDS = [
    moved("BasicOps", "burn::tensor", "burn::tensor::kind"),
    replace(r"\bBasicOps\b", "Basic"),
]

STORES = [replace(r"get_(all_)?snapshot(s?)\b", r"get_\1tensor\2")]
