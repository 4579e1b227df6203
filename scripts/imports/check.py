#!/usr/bin/env python3
"""Fails if the files of a library crate import each other in a cycle.

A file imports another if it names one of its items, in a `use`, in a path or as a macro. Re-exports
are followed to the file that defines the item, and do not count as imports themselves. Modules
under `#[cfg(test)]` are left out. Method calls are not followed, since that needs types.
"""

from __future__ import annotations

import argparse
import graphlib
import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = [
    f"{workspace}{crate}/src/lib.rs"
    for workspace in ("", "burn-0.22/")
    for crate in ("crates/*", "tests", "tests/*")
]

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\bb?r(\#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL
)
# An attribute, a visibility and a whole path are one token each. A field or a method keeps its dot.
TOKEN = re.compile(
    r"#\[[^\]]*\]|\bpub\b(?:\([^)]*\))?|\.\.|[.$]\w+|\w+(?:::\w+)*(?:!(?!=))?|\S",
)

Names = tuple[str, ...]
# For each file, the files that it imports, each with a path that shows it.
Graph = dict[Path, dict[Path, str]]


@dataclass(eq=False)
class Module:
    file: Path
    folder: Path
    """Where the files of its children are."""
    parent: Module | None
    children: dict[str, Module] = field(default_factory=dict)
    bindings: dict[str, Names] = field(default_factory=dict)
    """The path behind each name that a `use` brings in."""
    globs: list[Names] = field(default_factory=list)
    """The modules that it re-exports whole."""
    macros: set[str] = field(default_factory=set)
    mentions: list[Names] = field(default_factory=list)
    """Every path in its code and in its private `use`s."""

    def root(self) -> Module:
        return self.parent.root() if self.parent else self

    def descendants(self) -> Iterator[Module]:
        yield self
        for child in self.children.values():
            yield from child.descendants()


def tokens_of(file: Path) -> deque[str]:
    code = COMMENT_OR_LITERAL.sub(" ", file.read_text()).replace("$crate", "crate")
    return deque(TOKEN.findall(code))


def read_items(module: Module, tokens: deque[str]) -> Module:
    """Reads up to the end of the file, or up to the brace that closes an inline module."""
    depth = 0
    modifiers: list[str] = []
    while tokens and depth >= 0:
        token = tokens.popleft()
        if token.startswith(("#[", "pub(")) or token == "pub":
            modifiers.append(token)
            continue
        if token == "mod":
            read_child(module, tokens, is_test=any(map(is_test_only, modifiers)))
        elif token == "use" and tokens[0] != "<":
            read_use(module, tokens, is_public=any(word.startswith("pub") for word in modifiers))
        elif token == "macro_rules!":
            module.macros.add(tokens.popleft())
        elif token in ("{", "}"):
            depth += 1 if token == "{" else -1
        elif token[0].isalpha():
            module.mentions.append(tuple(token.split("::")))
        modifiers = []
    return module


def is_test_only(attribute: str) -> bool:
    return re.match(r"#\[cfg\((all\()?test\b", attribute) is not None


def read_child(parent: Module, tokens: deque[str], is_test: bool) -> None:
    name = tokens.popleft()
    folder = parent.folder / name
    if tokens.popleft() == "{":
        child = read_items(Module(parent.file, folder, parent), tokens)
    else:
        file = folder / "mod.rs" if (folder / "mod.rs").exists() else folder.with_suffix(".rs")
        child = read_items(Module(file, folder, parent), tokens_of(file))
    if not is_test:
        parent.children[name] = child


def read_use(module: Module, tokens: deque[str], is_public: bool) -> None:
    for name, path in read_use_tree(tokens, ()):
        if name != "*":
            module.bindings[name] = path
        elif is_public:
            module.globs.append(path)
        if not is_public:
            module.mentions.append((*path, "*") if name == "*" else path)


def read_use_tree(tokens: deque[str], prefix: Names) -> Iterator[tuple[str, Names]]:
    """Each name that the tree brings in, with its path."""
    path = prefix
    while tokens[0] not in ("{", "*", "as", ",", "}", ";"):
        path += tuple(name for name in tokens.popleft().split(":") if name)
    if path[-1:] == ("self",) and prefix:
        path = path[:-1]
    if tokens[0] == "{":
        while tokens.popleft() != "}":
            if tokens[0] != "}":
                yield from read_use_tree(tokens, path)
    elif tokens[0] == "*":
        yield tokens.popleft(), path
    elif tokens[0] == "as":
        tokens.popleft()
        yield tokens.popleft(), path
    else:
        yield path[-1], path


def module_at(start: Module, path: Names) -> Module | None:
    """The module of this crate that `path` names, if it names one."""
    if not path:
        return start
    name = path[0]
    keywords = {"crate": start.root(), "super": start.parent, "self": start}
    found = keywords.get(name) or start.children.get(name)
    if not found and name in start.bindings and start.bindings[name][0] != name:
        found = module_at(start, start.bindings[name])
    return module_at(found, path[1:]) if found else None


def defining_file(start: Module, path: Names) -> Path | None:
    """Where the item that `path` names is defined, unless that is in another crate."""
    module = start
    while len(path) > 1 and (inner := module_at(module, path[:1])):
        module = inner
        path = path[1:]
    name = path[0].removesuffix("!")
    if target := binding(module, name):
        return defining_file(module, target) if module_at(module, target[:1]) else None
    if name in module.children:
        return None
    for glob in module.globs:
        source = module_at(module, glob)
        if source and offers(source, name):
            return defining_file(source, (name,))
    # An exported macro is at the root, and `#[macro_use]` needs no path at all.
    may_be_macro = path[0].endswith("!") or (module.parent is None and module is not start)
    definers = [other for other in module.root().descendants() if name in other.macros]
    if may_be_macro and definers and module not in definers:
        return definers[0].file
    return module.file


def binding(module: Module, name: str) -> Names | None:
    """The path that `module` imports as `name`, unless that is its own item, as in a macro."""
    target = module.bindings.get(name)
    is_own = target and target[-1] == name and module_at(module, target[:-1]) is module
    return None if is_own else target


def offers(module: Module, name: str) -> bool:
    return name in module.bindings or (name,) in module.mentions


def imports(root_file: Path) -> Graph:
    root = read_items(Module(root_file, root_file.parent, None), tokens_of(root_file))
    graph: Graph = {}
    for module in root.descendants():
        edges = graph.setdefault(module.file, {})
        for path in dict.fromkeys(module.mentions):
            target = defining_file(module, path)
            if target and target != module.file:
                edges.setdefault(target, "::".join(path))
    return graph


def cycles(graph: Graph) -> Iterator[list[Path]]:
    """Cycles that have no import in common. Each lists its files, and the first one again."""
    remaining = {file: list(targets) for file, targets in graph.items()}
    while True:
        try:
            graphlib.TopologicalSorter(remaining).prepare()
            return
        except graphlib.CycleError as error:
            cycle: list[Path] = error.args[1][::-1]
        for file, target in pairwise(cycle):
            remaining[file].remove(target)
        yield cycle


def check(root_file: Path) -> bool:
    """Prints each cycle, and tells whether there were none."""
    graph = imports(root_file)
    found = list(cycles(graph))
    print(f"{os.path.relpath(root_file.parents[1], ROOT)}: {len(graph)} files, {len(found)} cycles")
    for cycle in found:
        print("  cycle:")
        for file, target in pairwise(cycle):
            print(f"    {file.relative_to(root_file.parent)} names {graph[file][target]}")
    return not found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", nargs="*", type=Path, help="lib.rs files; default: all of ours")
    given = [root.resolve() for root in parser.parse_args().roots]
    roots = given or [root for pattern in LIBRARIES for root in sorted(ROOT.glob(pattern))]
    failures = [root for root in roots if not check(root)]
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
