"""Compares burn-convkit's public API with the released one. scripts/check-api runs this.

Items appear under their public paths, also those that our other crates define, so private modules
may move. New lines are allowed, although a few kinds of them break users: a required method of a
trait, or a variant of an enum that is not `non_exhaustive`.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rustdoc_json import PRIVATE, Json, aliases, graft, hide_private_paths

FRONT = "burn_convkit"
INNER = ["convkit_geometry", "convkit_cpu", "convkit_cubecl"]
# Unstable traits, traits that a type lacks, and impls for types that users cannot name.
NO_PROMISE = re.compile(
    rf"core::marker::(Freeze|UnsafeUnpin|StructuralPartialEq) for | !core::| for {PRIVATE}::"
)
# The path of a free function has only lower-case names.
FREE_FUNCTION = re.compile(r"fn [a-z_0-9:]+[(<]")
# Users cannot tell whether private fields have names.
PRIVATE_FIELDS = re.compile(r"\(_(, _)*\)$")
FUNCTION = re.compile(r"pub (const |unsafe )*fn ")


def joined_crates(folder: Path) -> Json:
    front = json.loads((folder / f"{FRONT}.json").read_text())
    for crate in INNER:
        graft(front, json.loads((folder / f"{crate}.json").read_text()))
    hide_private_paths(front, [FRONT, *INNER])
    return front


def listing(crate: Json) -> set[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(crate, file)
        file.flush()
        command = ["cargo", "public-api", "--omit", "blanket-impls", "--rustdoc-json", file.name]
        text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return {line for line in with_impls(text.splitlines()) if not NO_PROMISE.search(line)}


def with_impls(lines: list[str]) -> Iterator[str]:
    """Puts each method inside its impl, whose bounds are part of it. A trait fixes its own."""
    impl = ""
    for line in lines:
        if impl and FUNCTION.match(line) and not FREE_FUNCTION.search(line):
            if " for " not in impl:
                yield f"{impl} {{ {line} }}"
            continue
        if line.startswith(("impl", "unsafe impl")):
            impl = line
        elif not line.startswith(("pub type", "pub const")):
            impl = ""
        yield line


def missing(released: set[str], present: set[str], alias: dict[str, str]) -> list[str]:
    """The released lines that are not present. A type may go by any path that it still has."""

    def canonical(line: str) -> str:
        type_path = rf"{FRONT}(::[a-z]\w*)*::[A-Z]\w*"
        line = PRIVATE_FIELDS.sub("", line)
        return re.sub(type_path, lambda path: alias.get(path[0], path[0]), line)

    kept = set(map(canonical, present))
    return sorted(line for line in released if canonical(line) not in kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("docs", type=Path, help="the folder with each crate's rustdoc JSON")
    parser.add_argument("released", type=Path)
    parser.add_argument("--record", action="store_true", help="add the present API to RELEASED")
    arguments = parser.parse_args()

    crate = joined_crates(arguments.docs)
    present = listing(crate)
    released = set(arguments.released.read_text().splitlines())
    if arguments.record:
        arguments.released.write_text("".join(f"{line}\n" for line in sorted(released | present)))
        return
    gone = missing(released, present, aliases(crate))
    for line in gone:
        print(f"- {line}")
    print(f"{len(gone)} of {len(released)} released lines are gone or changed")
    sys.exit(1 if gone else 0)


if __name__ == "__main__":
    main()
