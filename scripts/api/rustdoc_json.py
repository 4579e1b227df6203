"""Joins the rustdoc JSON of our crates into that of one crate, as users see it."""

from collections.abc import Iterator
from typing import Any

Json = Any
# What stands for the module of an item that users cannot name.
PRIVATE = "private"


def graft(front: Json, inner: Json) -> None:
    """Copies the items of `inner` into `front`, whose re-exports of them then lead somewhere."""
    known = {identity(summary): int(key) for key, summary in front["paths"].items()}
    offset = 1 + max(int(key) for key in [*front["index"], *front["paths"]])

    def new_id(old: int) -> int:
        summary = inner["paths"].get(str(old))
        return known.get(identity(summary), old + offset) if summary else old + offset

    def renumbered(value: Json) -> Json:
        """In the description of an item, every integer is the id of another."""
        if isinstance(value, dict):
            return {key: renumbered(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [renumbered(entry) for entry in value]
        return new_id(value) if type(value) is int else value

    for key, summary in inner["paths"].items():
        front["paths"].setdefault(str(new_id(int(key))), summary)
    for item in inner["index"].values():
        moved = {**item, "id": new_id(item["id"]), "inner": renumbered(item["inner"]), "links": {}}
        front["index"][str(moved["id"])] = moved


def identity(summary: Json) -> tuple[str, ...]:
    return (summary["kind"], *summary["path"])


def hide_private_paths(front: Json, crates: list[str]) -> None:
    """Drops the module that defines each of our items. The listing prefers public paths anyway."""
    for summary in front["paths"].values():
        if summary["path"][0] in crates:
            summary["path"] = [PRIVATE, summary["path"][-1]]


def public_types(front: Json, module: Json, path: str) -> Iterator[tuple[str, int]]:
    """The path and the id of each type and trait in `module`, or in a module within it."""
    for child in module["inner"]["module"]["items"]:
        item = front["index"][str(child)]
        name = item["name"]
        if use := item["inner"].get("use"):
            name = use["name"]
            item = front["index"].get(str(use["id"]))
        kind = next(iter(item["inner"])) if item else None
        if kind == "module":
            yield from public_types(front, item, f"{path}::{name}")
        elif kind in ("struct", "enum", "trait", "type_alias"):
            yield f"{path}::{name}", item["id"]


def aliases(front: Json) -> dict[str, str]:
    """For each public path of a type, the same one of that type's paths."""
    root = front["index"][str(front["root"])]
    first: dict[int, str] = {}
    types = public_types(front, root, root["name"])
    return {path: first.setdefault(item, path) for path, item in types}
