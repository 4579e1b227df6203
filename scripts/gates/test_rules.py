"""The gates, and the list of known shortfalls."""

import unittest
from collections import Counter
from dataclasses import replace

import rules
import shortfalls
from machine_code import MachineCode
from recording import Call, Launch, Product, Shader
from rules import Key, Reading
from sass import Loop
from shortfalls import Shortfall

PRODUCT = Launch(Shader("product", "a", units=256, shared_bytes=16 << 10), (264, 1, 1), buffers=8)
HELPER = Launch(Shader("helper", "b", units=64, shared_bytes=0), (65_535, 2, 1), buffers=2)
LARGE = Product("dense", flops=1e9, tiles=1000)
CALL = Call("layer", "forward", "f32", (HELPER, PRODUCT), LARGE, kernel="Tiled")


def code(**opcodes: int) -> MachineCode:
    loop = Loop(Counter(opcodes))
    return MachineCode("", registers=32, spill_bytes=0, stack_bytes=0, float_atomics=0, loop=loop)


GOOD = code(FFMA=80, LDS=20)
PLAIN = code(FADD=1)


def missed(call: Call, product: MachineCode = GOOD, helper: MachineCode = PLAIN) -> list[str]:
    codes = {PRODUCT.shader: product, HELPER.shader: helper}
    return [reading.key.gate for reading in rules.on_h100(call, codes) if not reading.passes]


class Gates(unittest.TestCase):
    def test_each_kind_of_product_has_its_share_of_multiply_adds(self) -> None:
        for kind, share in {"dense": 80, "sparse": 65, "depthwise": 40, "row": 40}.items():
            call = replace(CALL, product=replace(LARGE, kind=kind))
            self.assertEqual(missed(call, code(FFMA=share, LDS=100 - share)), [])
            self.assertEqual(missed(call, code(FFMA=share, LDS=101 - share)), ["multiply-adds"])

    def test_dense_and_sparse_half_products_need_matrix_units(self) -> None:
        half = replace(CALL, precision="f16")
        self.assertEqual(missed(half), ["matrix-units"])
        self.assertEqual(missed(half, code(HMMA=1, LDS=99)), [])
        self.assertEqual(missed(replace(half, product=replace(LARGE, kind="depthwise"))), [])

    def test_any_launch_can_spill_or_use_a_float_atomic(self) -> None:
        helper = replace(PLAIN, spill_bytes=4, stack_bytes=8, float_atomics=1)
        self.assertEqual(missed(CALL, helper=helper), ["spills", "stack", "float-atomics"])

    def test_the_product_itself_needs_the_cubes(self) -> None:
        few = replace(CALL, launches=(HELPER, replace(PRODUCT, grid=(263, 1, 1))))
        self.assertEqual(missed(few), ["cubes"])
        self.assertEqual(missed(replace(few, product=replace(LARGE, tiles=263))), [])
        self.assertEqual(missed(replace(few, product=replace(LARGE, flops=1e8))), [])

    def test_a_norm_has_two_launches_and_nothing_reads_back(self) -> None:
        norm = replace(CALL, product=None, is_norm=True)
        self.assertEqual(missed(norm), [])
        self.assertEqual(missed(replace(norm, launches=(HELPER,) * 3)), ["norm-launches"])
        self.assertEqual(missed(replace(norm, read_backs=1)), ["read-backs"])

    def test_webgpu_allows_its_limits_and_no_more(self) -> None:
        self.assertTrue(all(reading.passes for reading in rules.on_webgpu(CALL)))
        beyond = Launch(Shader("", "", 257, (16 << 10) + 1), (1, 65_536, 1), buffers=9)
        readings = rules.on_webgpu(replace(CALL, launches=(HELPER, beyond)))
        self.assertEqual([reading.passes for reading in readings], [False] * 4)


KEY = Key("layer", "forward", "f32", "multiply-adds")
LISTED = {KEY: Shortfall(70, "A reason")}


def share(figure: int) -> list[Reading]:
    return [Reading(KEY, figure, limit=80, is_floor=True, kernel="Tiled")]


class Shortfalls(unittest.TestCase):
    def assert_fails(self, verdict: shortfalls.Verdict, start: str) -> None:
        [failure] = verdict.failures
        self.assertTrue(failure.startswith(start), failure)

    def test_a_listed_miss_may_only_stay_or_shrink(self) -> None:
        for figure in (70, 79):
            self.assertEqual(shortfalls.judge(share(figure), LISTED, []).failures, [])
        self.assert_fails(shortfalls.judge(share(69), LISTED, []), "worse than the listed 70")

    def test_an_unlisted_miss_and_a_needless_entry_fail(self) -> None:
        self.assert_fails(shortfalls.judge(share(79), {}, []), "missed")
        self.assert_fails(shortfalls.judge(share(80), LISTED, []), "listed, but not missed")

    def test_only_a_whole_run_needs_a_reading_for_each_entry(self) -> None:
        self.assertEqual(shortfalls.judge([], LISTED, ["f16"]).failures, [])
        self.assert_fails(shortfalls.judge([], LISTED, ["f32"]), "listed, but not missed")

    def test_an_update_keeps_reasons_and_the_entries_that_were_not_read(self) -> None:
        def after(readings: list[Reading], listed: shortfalls.Listed) -> shortfalls.Listed:
            entries = shortfalls.updated(listed, shortfalls.judge(readings, listed, []))
            return shortfalls.parse(shortfalls.text_of(entries))

        self.assertEqual(after(share(60), LISTED), {KEY: Shortfall(60, "A reason")})
        self.assertEqual(after(share(60), {}), {KEY: Shortfall(60, "multiply-adds in Tiled")})
        self.assertEqual(after(share(80), LISTED), {})
        self.assertEqual(after([], LISTED), LISTED)

    def test_a_mistake_in_the_file_is_refused_with_its_line(self) -> None:
        entry = "layer forward f32 spills 8\n"
        for text, message in [
            (entry, ":1: no .REASON."),
            ("[Why]\nlayer forward spills 8", ":2: expected"),
            (f"[Why]\n{entry}{entry}", ":3: .* is listed twice"),
        ]:
            with self.assertRaisesRegex(ValueError, message):
                shortfalls.parse(text)
