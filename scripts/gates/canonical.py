"""Makes CubeCL's CUDA source the same in every run.

CubeCL orders types, variables and shared arrays by hash tables with random seeds. No machine code
could be reused then, and a figure could change from one run to the next.
"""

import re

VECTOR_TYPE = re.compile(r"^struct __align__\(\d+\) \w+ \{\n[^}]*\};\n?", re.MULTILINE)
VARIABLE = re.compile(r"^\w+ l_mut_\d+;\n", re.MULTILINE)
SHARED = re.compile(
    r"^// Shared \w+ size: (?:\d+, )?(?P<bytes>\d+) bytes\n"
    r"(?P<before>.*dynamic_shared_mem\[)\d+(?P<after>\].*\n)",
    re.MULTILINE,
)
SHARED_ALIGNMENT = re.compile(r"extern __shared__ __align__\((\d+)\)")


def canonical(source: str) -> str:
    return with_shared_arrays_in_order(sort_runs(VARIABLE, sort_runs(VECTOR_TYPE, source)))


def sort_runs(declaration: re.Pattern[str], source: str) -> str:
    """Sorts each run of neighbouring declarations."""
    runs = re.compile(f"(?:{declaration.pattern})+", re.MULTILINE)
    return runs.sub(lambda run: "".join(sorted(declaration.findall(run[0]))), source)


def with_shared_arrays_in_order(source: str) -> str:
    """Each lies after the one before it. Only the constant offsets differ from CubeCL's layout."""
    memory = SHARED_ALIGNMENT.search(source)
    if memory is None:
        return source
    alignment = int(memory[1])
    declarations = []
    offset = 0
    for array in sorted(SHARED.finditer(source), key=lambda array: array["before"]):
        declarations.append(f"{array['before']}{offset}{array['after']}")
        offset += int(array["bytes"]) + -int(array["bytes"]) % alignment
    return SHARED.sub(lambda _: declarations.pop(0), source)
