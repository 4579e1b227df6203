"""The markers, and the rules that are more than one replacement."""

import unittest
from textwrap import dedent

from derivation import Derivation
from erasure import ERASE_B, MODULES, moved
from suite import calls_on_their_devices


def derive(text: str) -> str:
    return Derivation("", [*MODULES, *ERASE_B]).derive(dedent(text))


class Markers(unittest.TestCase):
    def test_an_old_item_goes_with_its_docs_and_its_body(self) -> None:
        source = """\
            // Only on Burn 0.21.
            /// Its docs end in a comma,
            #[inline]
            fn old() {
                call();
            }
            fn kept() {}
            """
        self.assertEqual(derive(source), "fn kept() {}\n")

    def test_a_marker_without_an_item_is_an_error(self) -> None:
        for rest in ["", "    value\n}\nfn next() {\n    call();\n"]:
            with self.assertRaisesRegex(ValueError, "no item"):
                derive(f"fn f() {{\n    // Only on Burn 0.21.\n{rest}")

    def test_a_comment_after_an_old_statement_takes_no_other_with_it(self) -> None:
        self.assertEqual(derive("// Only on Burn 0.21.\na(); // Why.\nb();\n"), "b();\n")

    def test_a_misspelt_marker_is_an_error(self) -> None:
        with self.assertRaisesRegex(ValueError, "neither marker"):
            derive("// only on Burn 0.21\na();\n")

    def test_a_new_line_becomes_code(self) -> None:
        self.assertEqual(derive("// On Burn 0.22: mod routing;\n"), "mod routing;\n")


class Rules(unittest.TestCase):
    def test_the_backend_is_erased_and_other_parameters_stay(self) -> None:
        source = "fn f<B: Backend, const D: usize>(x: Tensor<B, D>, y: Vec<Box>) -> Net<B>"
        self.assertEqual(derive(source), "fn f<const D: usize>(x: Tensor<D>, y: Vec<Box>) -> Net")

    def test_text_keeps_its_letters(self) -> None:
        self.assertEqual(derive('f("A, B, C");'), 'f("A, B, C");')

    def test_one_name_moves_out_of_an_import(self) -> None:
        rewritten = moved("B", "old", "new")("use old::{A as C, B};\nuse other::B;\n")
        self.assertEqual(rewritten, "use old::{A as C};\nuse new::B;\nuse other::B;\n")

    def test_a_call_that_names_a_backend_runs_on_its_device(self) -> None:
        self.assertEqual(
            calls_on_their_devices("f::<Autodiff<Flex>>(g(1)).h()"),
            "on(flex().autodiff(), || f::<Autodiff<Flex>>(g(1))).h()",
        )
        self.assertEqual(
            calls_on_their_devices("c.init::<Wgpu>(&device())"), "c.init::<Wgpu>(&wgpu())"
        )
