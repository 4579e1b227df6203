"""The figures that are kept in the repository."""

import unittest
from collections import Counter
from dataclasses import replace
from unittest.mock import patch

import toolkit
from machine_code import MachineCode
from recording import Shader
from sass import Loop
from stored_figures import completed, key_of, parse, text_of, to_compile


def shader(name: str, source: str) -> Shader:
    return Shader(name, source, units=64, shared_bytes=0)


def code(shader: Shader, registers: int) -> MachineCode:
    loop = Loop(Counter(FFMA=80, HMMA=1, LDS=2, BAR=3, other=14), repeats=registers > 32)
    return MachineCode(key_of(shader), registers, 4, 8, 1, loop)


HALOS = [shader("halo_e_f32", "a"), shader("halo_e_f16", "b"), shader("halo_e_f32", "c")]
FOLD = shader("fold_e_f32", "d")
CODES = {each: code(each, 32 + number) for number, each in enumerate([*HALOS, FOLD])}
TEXT = text_of(CODES)


class StoredFigures(unittest.TestCase):
    def test_every_figure_comes_back(self) -> None:
        self.assertEqual(completed({}, CODES, parse(TEXT)), CODES)

    def test_one_stored_shader_of_each_kernel_is_compiled(self) -> None:
        sample = to_compile(CODES, parse(TEXT))
        self.assertEqual([each.kernel for each in sample], ["fold", "halo"])

    def test_a_changed_shader_is_compiled_and_has_its_own_figures(self) -> None:
        changed = replace(FOLD, source="e")
        self.assertIn(changed, to_compile([*CODES, changed], parse(TEXT)))
        compiled = {changed: code(changed, 255)}
        self.assertEqual(completed(compiled, [*CODES, changed], parse(TEXT)), CODES | compiled)

    def test_other_tools_compile_everything(self) -> None:
        for setting in ("PACKAGES", "OPTIONS"):
            with patch.object(toolkit, setting, ["another"]):
                self.assertCountEqual(to_compile(CODES, parse(TEXT)), CODES)

    def test_a_sample_that_contradicts_the_file_fails(self) -> None:
        with self.assertRaisesRegex(ValueError, "fold-.* compiles to"):
            completed({FOLD: code(FOLD, 255)}, CODES, parse(TEXT))

    def test_a_damaged_line_is_named(self) -> None:
        with self.assertRaisesRegex(ValueError, "<<<<<<< HEAD"):
            parse(TEXT + "<<<<<<< HEAD\n")
