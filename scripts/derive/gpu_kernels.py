"""The rules for the GPU kernels, from CubeCL 0.10 to 0.11."""

import re

from derivation import Derivation, Rule, replace

# A type, with its own arguments up to two deep.
TYPE = r"(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)+"

# In a kernel, these index only a vector, or an `Array` that the same item declares.
# With any other index, a vector fails to compile on 0.11.
LANE = r"lane|axis|digit|comptime!\[(?:lane|digit)\b[^]]*\]|\d|[A-Z]+"

WGPU_DEVICE = "cubecl::Device::Wgpu(Default::default())"
STREAM_REPORT = "memory_report(cubecl::MemoryScope::CurrentStream).streams[0]"


def inside(attribute: str, rule: Rule) -> Rule:
    """Applies `rule` to each item at the top of a file whose attribute starts like this."""
    item = re.compile(rf"(?ms)^{re.escape(attribute)}.*?^}}$")
    return lambda text: item.sub(lambda match: rule(match[0]), text)


def lanes_by_method(kernel: str) -> str:
    """A vector has `extract` and `insert` in place of an index."""
    not_vectors = "|".join(["comptime", *re.findall(r"let mut (\w+) = Array::<", kernel)])
    lane = rf"\b(?!(?:{not_vectors})\b)(\w+)\[({LANE})\]"
    kernel = re.sub(rf"{lane} ([+-])=\s([^;]+);", r"\1[\2] = \1[\2] \3 (\4);", kernel)
    kernel = re.sub(rf"{lane} =\s([^;]+);", r"\1.insert(\2, \3);", kernel)
    kernel = re.sub(lane, r"\1.extract(\2)", kernel)
    return re.sub(r"\.(extract|insert)\(\d", r"\g<0>usize", kernel)


# The runtime is no longer a type. The device names it.
RUNTIME = [
    replace(r"use cubecl::prelude::Runtime;\n", ""),
    replace(r"<R: Runtime>|, R: Runtime", ""),
    replace(r"(Gpu|[Ll]aunch)(::)?<R>", r"\1"),
    replace(r"(Launch<[\w, ]+|<'_), R>", r"\1>"),
    replace(r"\bR::Device\b", "cubecl::Device"),
    replace(r"\bR::client\(device\)", "device.client()"),
    replace(r"\bR::name\(&client\)", "client.name()"),
    replace(r"\bComputeClient<\w+>", "Client"),
    replace(r"\bArrayArg(<R>)?", "BufferArg"),
    replace(r"cubecl::stream_id::", "cubecl_environment::stream::"),
]

# `ElemType` took the place of `StorageType`, which wrapped it.
ELEMENT_TYPES = [
    replace(r"(use cubecl::ir::\{ElemType, .*), StorageType", r"\1"),
    replace(r"StorageType::Scalar\((.*)\);", r"\1;"),
    replace(r"(ElemType::\w+\([\w:]+\))\.into\(\)", r"\1"),
    replace(r"\bStorageType\b", "ElemType"),
    replace(r"::type_size\(\)", "::size()"),
]

# Buffers and shared memory are slices. An `Array` is only a unit's own.
MEMORY = [
    replace(rf"(&|&mut )Array<({TYPE})>", r"\1[\2]"),
    replace(rf"ComptimeOption<Array<({TYPE})>>", r"ComptimeOption<Box<[\1]>>"),
    inside("#[derive(CubeType, CubeLaunch)]", replace(rf"\bArray<({TYPE})>", r"Box<[\1]>")),
    replace(rf"SharedMemory::<({TYPE})>::(new\w*)", r"Shared::<[\1]>::\2_slice"),
    replace(rf"SharedMemory<({TYPE})>", r"Shared<[\1]>"),
]

KERNEL_LANGUAGE = [
    inside("#[cube", lanes_by_method),
    # A kernel copies a struct only if its expansion can be copied.
    replace(r"#\[derive\(CubeType, .*Copy.*\n", r"\g<0>#[expand(derive(Clone, Copy))]\n"),
    # The traits of `std::ops` do not let a kernel add.
    replace(r"use std::ops::Add(Assign)?;\n", ""),
    replace(r"CubePrimitive \+ Add<Output = T>", "CubeAdd"),
    replace(r"CubePrimitive \+ AddAssign", "CubeAddAssign"),
]

MATRICES = [
    # A product names the units that hold its matrices.
    replace(r"(cmma::execute::<[\w, ]+)>", r"\1, cmma::Plane>"),
    # A load borrows its matrix mutably, and a slice is a reference already.
    replace(r"let (matrix = Matrix::)", r"let mut \1"),
    replace(r"cmma::load\(&(\w+), &", r"cmma::load(&mut \1, "),
    replace(r"&mut (\w+\.slice_mut\()", r"\1"),
]

TESTS = [
    # They run on wgpu's default device.
    replace(r" *use cubecl::wgpu::WgpuRuntime;\n", ""),
    replace(r"WgpuRuntime::client\(&Default::default\(\)\)", f"{WGPU_DEVICE}.client()"),
    replace(r"::<WgpuRuntime>(::new)?\(&Default::default\(\)", rf"\1(&{WGPU_DEVICE}"),
    # A stream reports the pools of its buffers apart from those of the launches' scalars.
    replace(r"memory_usage\(\)", f"{STREAM_REPORT}.pools.usage()"),
    # Of these calls, only the clean-up returns a `Result`.
    replace(r"(\.usage\(\)|memory_persistent_allocation\(.*\))\.unwrap\(\)", r"\1"),
    replace(r"memory_cleanup\(\)", r"\g<0>.unwrap()"),
]

RULES = [*RUNTIME, *ELEMENT_TYPES, *MEMORY, *KERNEL_LANGUAGE, *MATRICES, *TESTS]

DERIVATIONS = [Derivation("crates/convkit-cubecl", RULES, only=["src/**/*.rs", "tests/**/*.rs"])]
