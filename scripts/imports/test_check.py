"""The check must be able to fail. Run with `python3 -m unittest discover -s scripts`."""

import tempfile
import unittest
from pathlib import Path

from imports.check import cycles, imports


def cycles_in(files: dict[str, str]) -> list[set[str]]:
    """The files of each cycle in a crate with these sources."""
    with tempfile.TemporaryDirectory() as temporary:
        source = Path(temporary)
        for name, code in files.items():
            (source / name).parent.mkdir(exist_ok=True)
            (source / name).write_text(code)
        found = cycles(imports(source / "lib.rs"))
        return [{file.relative_to(source).as_posix() for file in cycle} for cycle in found]


def with_b(code: str, root: str = "") -> list[set[str]]:
    """The cycles of a crate in which a.rs imports b.rs, and b.rs has this `code`."""
    a = "use crate::b::B; pub struct A; #[macro_export] macro_rules! made { () => {} }"
    return cycles_in({"lib.rs": f"mod a; mod b; {root}", "a.rs": a, "b.rs": code})


class Cycles(unittest.TestCase):
    def test_every_way_to_name_an_item_is_an_import(self) -> None:
        for code in [
            "use crate::a::A;",
            "use super::{a::{self, A as Other}, b,};",
            "use crate::a::*;",
            "use crate::a; fn f() { a::A::new(); }",
            "use crate::a as other; fn f(_: other::A) {}",
            "fn f() { let _ = 0..crate::a::A::LEN; }",
            "fn f() { let _ = '\"'; super::a::A::<u8>::new(); let _ = '\"'; }",
            "pub use crate::a::A; fn f(_: A) {}",
            "mod inner { use super::super::a::A; }",
            "macro_rules! m { () => { $crate::a::A } }",
            "use crate::made;",
            "fn f() { made!(); }",
        ]:
            with self.subTest(code):
                self.assertEqual(with_b(code), [{"a.rs", "b.rs"}])

    def test_comments_strings_tests_and_re_exports_are_not(self) -> None:
        for code in [
            "/// See [`crate::a::A`].\n/* crate::a::A */ pub struct B;",
            'const TEXT: [&str; 2] = ["\\" crate::a::A", r#"" crate::a::A"#];',
            "#[cfg(test)] mod tests { use crate::a::A; fn f() {} }",
            "pub(crate) use crate::a::A;",
            "use other_crate::a::A; fn f(a: A) -> impl Sized + use<> { a }",
        ]:
            with self.subTest(code):
                self.assertEqual(with_b(code), [])

    def test_re_exports_are_followed_to_the_defining_file(self) -> None:
        for root in ["pub use a::A;", "pub use self::a::*;"]:
            with self.subTest(root):
                self.assertEqual(with_b("use crate::A;", root), [{"a.rs", "b.rs"}])

    def test_a_parent_may_call_its_child_or_serve_it_but_not_both(self) -> None:
        def family(parent: str, child: str) -> list[set[str]]:
            parent = f"mod child; pub use child::Child; pub struct Parent; {parent}"
            return cycles_in({"lib.rs": "mod m;", "m/mod.rs": parent, "m/child.rs": child})

        call = "fn f() { child::run() }"
        self.assertEqual(family(call, ""), [])
        self.assertEqual(family("", "use super::Parent;"), [])
        self.assertEqual(family(call, "use super::Parent;"), [{"m/mod.rs", "m/child.rs"}])
