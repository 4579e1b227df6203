"""How a source file for Burn 0.21 becomes one for Burn 0.22.

Rules rewrite what differs everywhere in the same way. Two comments mark what differs in one place:

    // Only on Burn 0.21.       The item, statement or field below it is left out.
    // On Burn 0.22: CODE       The comment becomes CODE.

A file that differs throughout is not derived. Each side then has a file of its own.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

Rule = Callable[[str], str]

ONLY_OLD = "// Only on Burn 0.21."
COMMENT = re.compile(r"(^|\s)//.*")
LIKE_A_MARKER = re.compile(r"(?i)(?<!/)// *on(ly on)? burn 0\.2.*")
ONLY_NEW = re.compile(r"(?m)^( *)// On Burn 0\.22: ")


@dataclass(frozen=True)
class Derivation:
    """Derives the Rust files of one folder."""

    source: str
    """The folder, from the root of the repository. The results get the same path in burn-0.22/."""
    rules: Sequence[Rule]
    only: Sequence[str] = ("**/*.rs",)
    """Globs of the files to derive."""
    but: Sequence[str] = ()
    """Globs of the files to leave out."""

    def sources(self, root: Path) -> list[Path]:
        folder = root / self.source
        left_out = {path for glob in self.but for path in folder.glob(glob)}
        return sorted(set(matching(folder, self.only)) - left_out)

    def derive(self, text: str) -> str:
        text = without_old_items(text)
        for rule in self.rules:
            text = rule(text)
        text = ONLY_NEW.sub(r"\1", text)
        if misspelt := LIKE_A_MARKER.search(text):
            raise ValueError(f"'{misspelt[0]}' is neither marker")
        return text


def matching(folder: Path, globs: Sequence[str]) -> Iterator[Path]:
    for glob in globs:
        found = list(folder.glob(glob))
        if not found:
            raise FileNotFoundError(f"{folder} has no {glob}")
        yield from found


def replace(pattern: str, replacement: str | Callable[[re.Match[str]], str]) -> Rule:
    """Replaces each match of a regular expression."""
    compiled = re.compile(pattern)
    return lambda text: compiled.sub(replacement, text)


def without_old_items(text: str) -> str:
    lines = iter(text.splitlines(keepends=True))
    kept = []
    for line in lines:
        if line.strip() == ONLY_OLD:
            skip_item(lines, indent(line))
        else:
            kept.append(line)
    return "".join(kept)


def skip_item(lines: Iterator[str], depth: int) -> None:
    """Relies on rustfmt, which ends an item on a line that is indented like its first."""
    for line in lines:
        if line.strip() and indent(line) < depth:
            break
        code = COMMENT.sub("", line).rstrip()
        if indent(line) == depth and code.endswith((";", "}", ",")):
            return
    raise ValueError(f"no item that ends in ';', '}}' or ',' follows '{ONLY_OLD}'")


def indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
