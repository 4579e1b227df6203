"""The rules for the GPU kernels, from CubeCL 0.10 to 0.11."""

import re

from derivation import Derivation, Rule, replace

# A type, with its own arguments up to two deep.
TYPE = r"(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)+"
# Inside a kernel, only a vector has such an index, unless the function declares an `Array` of that name.
LANE = r"lane|axis|digit|comptime!\[(?:lane|digit)\b[^]]*\]|\d|[A-Z]+"


def inside(attribute: str, rule: Rule) -> Rule:
    """Applies `rule` to each item at the top of a file whose attribute starts like this."""
    item = re.compile(rf"(?ms)^{re.escape(attribute)}.*?^}}$")
    return lambda text: item.sub(lambda match: rule(match[0]), text)


def lanes_by_method(kernel: str) -> str:
    """A vector has `extract` and `insert` in place of an index."""
    arrays = "|".join(re.findall(r"let mut (\w+) = Array::<", kernel))
    lane = rf"\b(?!(?:{arrays}|comptime)[\[!])(\w+)\[({LANE})\]"
    kernel = re.sub(rf"{lane} ([+-])=\s([^;]+);", r"\1[\2] = \1[\2] \3 (\4);", kernel)
    kernel = re.sub(rf"{lane} =\s([^;]+);", r"\1.insert(\2, \3);", kernel)
    kernel = re.sub(lane, r"\1.extract(\2)", kernel)
    return re.sub(r"(\.(?:extract|insert)\(\d)", r"\1usize", kernel)


# The runtime is a value, which the device names.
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
    # A struct is copied in a kernel only if its expansion can be.
    replace(r"#\[derive\(CubeType, .*Copy.*\n", r"\g<0>#[expand(derive(Clone, Copy))]\n"),
    # The traits of `std::ops` no longer let a kernel add.
    replace(r"use std::ops::Add(Assign)?;\n", ""),
    replace(r"CubePrimitive \+ Add<Output = T>", "CubeAdd"),
    replace(r"CubePrimitive \+ AddAssign", "CubeAddAssign"),
    replace(r"::type_size\(\)", "::size()"),
]

# A matrix names the units that hold it, and a load borrows it mutably. A slice is a reference already.
MATRICES = [
    replace(r"(cmma::execute::<[\w, ]+)>", r"\1, cmma::Plane>"),
    replace(r"let (matrix = Matrix::)", r"let mut \1"),
    replace(r"cmma::load\(&(\w+), &", r"cmma::load(&mut \1, "),
    replace(r"&mut (\w+\.slice_mut\()", r"\1"),
]

# The tests run on wgpu's default device.
TEST_DEVICE = [
    replace(r" *use cubecl::wgpu::WgpuRuntime;\n", ""),
    replace(
        r"WgpuRuntime::client\(&Default::default\(\)\)",
        "cubecl::Device::Wgpu(Default::default()).client()",
    ),
    replace(
        r"::<WgpuRuntime>(::new)?\(&Default::default\(\)",
        r"\1(&cubecl::Device::Wgpu(Default::default())",
    ),
]

# A client reports its memory by stream, and other calls return a `Result` than before.
MEMORY_REPORTS = [
    replace(
        r"memory_usage\(\)\.unwrap\(\)", "memory_report(cubecl::MemoryScope::CurrentStream).usage()"
    ),
    replace(r"memory_cleanup\(\)", r"\g<0>.unwrap()"),
    replace(r"(memory_persistent_allocation\(.*\))\.unwrap\(\)", r"\1"),
]

RULES = [
    *RUNTIME,
    *ELEMENT_TYPES,
    *MEMORY,
    *KERNEL_LANGUAGE,
    *MATRICES,
    *TEST_DEVICE,
    *MEMORY_REPORTS,
]

DERIVATIONS = [Derivation("crates/convkit-cubecl", RULES, only=["src/**/*.rs", "tests/**/*.rs"])]
