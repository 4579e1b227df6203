"""The check must be able to fail. Run with `python3 -m unittest discover -s scripts/api`."""

import unittest

from released import missing, with_impls
from rustdoc_json import Json, aliases, graft


def item(number: int, name: str | None, kind: str, /, **description: Json) -> Json:
    return {"id": number, "name": name, "inner": {kind: description}}


def crate(items: list[Json], paths: dict[int, str]) -> Json:
    return {
        "root": 0,
        "index": {str(entry["id"]): entry for entry in items},
        "paths": {
            str(key): {"kind": "struct", "path": path.split("::")} for key, path in paths.items()
        },
    }


class Released(unittest.TestCase):
    def test_a_re_exported_type_is_found_with_its_impls_wherever_it_is_defined(self) -> None:
        uses = [item(1, None, "use", name="Grid", id=7), item(2, None, "use", name="Mesh", id=7)]
        root = item(0, "burn_convkit", "module", items=[1, 2])
        front = crate([root, *uses], {7: "core::grid::Grid"})
        inner = [item(1, "Grid", "struct", impls=[2]), item(2, None, "impl", is_unsafe=True)]
        graft(front, crate(inner, {1: "core::grid::Grid"}))

        [impl] = front["index"]["7"]["inner"]["struct"]["impls"]
        self.assertIs(front["index"][str(impl)]["inner"]["impl"]["is_unsafe"], True)
        first = "burn_convkit::Grid"
        self.assertEqual(aliases(front), {first: first, "burn_convkit::Mesh": first})

    def test_only_another_path_to_the_same_type_is_no_change(self) -> None:
        def gone(argument: str, alias: dict[str, str]) -> bool:
            released = {"pub fn burn_convkit::f(burn_convkit::nn::Layout)"}
            present = {f"pub fn burn_convkit::f({argument})", "pub fn burn_convkit::new()"}
            return missing(released, present, alias) == list(released)

        other = "burn_convkit::ops::Layout"
        self.assertFalse(gone("burn_convkit::nn::Layout", {}))
        self.assertFalse(gone(other, {"burn_convkit::nn::Layout": other}))
        self.assertTrue(gone(other, {}))
        self.assertTrue(gone("&burn_convkit::nn::Layout", {}))

    def test_only_private_fields_may_gain_names(self) -> None:
        named = {"pub struct m::Error"}
        self.assertEqual(missing({"pub struct m::Error(_, _)"}, named, {}), [])
        public = "pub struct m::Error(pub usize, _)"
        self.assertEqual(missing({public}, named, {}), [public])

    def test_a_method_keeps_the_bounds_of_its_impl(self) -> None:
        inherent = ["impl<B: Backend> m::Net<B>", "pub fn m::Net<B>::run(&self)"]
        of_trait = ["impl Clone for m::Net<B>", "pub fn m::Net<B>::clone(&self)"]
        free = "pub fn m::conv3d<B>(Tensor<B>)"
        method = "impl<B: Backend> m::Net<B> { pub fn m::Net<B>::run(&self) }"
        listed = list(with_impls([*inherent, *of_trait, free]))
        self.assertEqual(listed, [inherent[0], method, of_trait[0], free])
