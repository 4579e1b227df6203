"""The check must be able to fail. Run with `python3 -m unittest discover -s scripts/assembly`."""

import unittest

from listing import functions
from microkernels import AVX512, NEON, InstructionSet, faults, kernels_of, missing

TILE = "microkernel::window_tiles<S, 4: usize, 6: usize>"
FMA = "vfmadd231ps\t%zmm1, %zmm2, %zmm3"
FMLA = "fmla\tv0.4s, v1.4s, v2.s[1]"


def found(isa: InstructionSet, body: list[str], kernel: str = TILE) -> list[str]:
    """The faults of a kernel with this inner loop, within a loop that stores its results."""
    branch = "b.ne" if isa is NEON else "jne"
    store = "str\tq0, [x0]" if isa is NEON else "vmovups\t%zmm3, (%rdi)"
    lines = [".LBB0_1:", "\tnop", ".LBB0_2:", *(f"\t{line}" for line in body)]
    lines += [f"\t{branch}\t.LBB0_2", f"\t{store}", f"\t{branch}\t.LBB0_1", "\tret"]
    name = f"<{isa.name}<f32> as Simd>::vectorize::enabled::<(), {kernel}>:"
    [function] = kernels_of(isa, functions("\n".join([name, *lines])))
    return list(faults(isa, function))


class Microkernels(unittest.TestCase):
    def test_a_tile_in_registers_passes(self) -> None:
        self.assertEqual(found(AVX512, [FMA] * 24), [])
        self.assertEqual(found(NEON, [FMLA] * 24), [])

    def test_a_loop_that_is_not_unrolled_fails(self) -> None:
        fault = "its inner loops hold [2] multiply-adds, but its tiles have [24]"
        self.assertEqual(found(AVX512, [FMA] * 2), [fault])
        self.assertEqual(found(NEON, [FMLA] * 2), [fault])

    def test_narrow_vectors_and_calls_do_not_count(self) -> None:
        fault = "its inner loops hold [] multiply-adds, but its tiles have [24]"
        self.assertEqual(found(AVX512, [FMA.replace("zmm", "ymm")] * 24), [fault])
        self.assertEqual(found(NEON, ["bl\tmul_add"] * 24), [fault])

    def test_a_spill_fails(self) -> None:
        fault = "its inner loops spill: they hold 1 vector store(s)"
        self.assertEqual(found(AVX512, [*[FMA] * 24, "vmovaps\t%zmm3, 64(%rsp,%rax)"]), [fault])
        self.assertEqual(found(NEON, [*[FMLA] * 24, "stp\tq0, q1, [sp, #32]"]), [fault])

    def test_a_transform_may_store_but_not_spill(self) -> None:
        transform = "conv::winograd::lines::apply<S>"
        self.assertEqual(found(NEON, [FMLA, "str\tq0, [x1]"], transform), [])
        self.assertEqual(len(found(NEON, [FMLA, "str\tq0, [sp]"], transform)), 1)

    def test_new_and_renamed_kernels_are_noticed(self) -> None:
        self.assertEqual(
            found(AVX512, [FMA], "new"),
            ["it multiplies and adds, but microkernels.py does not list it"],
        )
        self.assertIn("microkernel::window_tiles", missing([]))
