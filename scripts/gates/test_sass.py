"""The reading of listings, logs and CUDA source."""

import unittest

import machine_code
import sass
from canonical import canonical


def listing(*lines: str) -> str:
    """As nvdisasm prints these labels and instructions."""
    return "\n".join(
        line if line.endswith(":") else f"        /*{16 * number:04x}*/   {line} ;"
        for number, line in enumerate(lines)
    )


FFMA = "FFMA R1, R2, R3, R1"
LOAD = "LDG.E R2, desc[UR4][R4.64]"


def back_to(label: int) -> str:
    return f"@P0 BRA `(.L_x_{label})"


class InnerLoop(unittest.TestCase):
    def test_what_surrounds_the_loop_does_not_count(self) -> None:
        loop = sass.inner_loop(
            listing(FFMA, ".L_x_0:", LOAD, FFMA, FFMA, back_to(0), *[FFMA] * 9, "EXIT")
        )
        self.assertEqual(loop.opcodes, {"FFMA": 2, "LDG": 1, "BRA": 1})
        self.assertEqual((loop.percent, loop.repeats), (50, True))

    def test_of_nested_loops_the_one_that_multiplies_counts(self) -> None:
        def nested(outer: list[str], inner: list[str]) -> sass.Loop:
            body = [".L_x_0:", *outer, ".L_x_1:", *inner, back_to(1), back_to(0)]
            return sass.inner_loop(listing(LOAD, *body, "EXIT"))

        self.assertEqual(nested([LOAD, FFMA], [FFMA] * 3).opcodes, {"FFMA": 3, "BRA": 1})
        self.assertEqual(nested([FFMA] * 3, [LOAD]).opcodes, {"FFMA": 3, "LDG": 1, "BRA": 2})

    def test_a_matrix_product_outweighs_scalar_ones(self) -> None:
        scalar = [".L_x_0:", *[FFMA] * 9, back_to(0)]
        matrix = [".L_x_1:", "HMMA.16816.F32 R4, R8, R12, R4", back_to(1)]
        loop = sass.inner_loop(listing(LOAD, *scalar, *matrix, "EXIT"))
        self.assertEqual(loop.opcodes, {"HMMA": 1, "BRA": 1})

    def test_code_that_was_moved_out_of_line_is_no_loop(self) -> None:
        kernel = ["@P0 BRA `(.L_x_1)", ".L_x_0:", FFMA, "EXIT", ".L_x_1:", LOAD, "BRA `(.L_x_0)"]
        self.assertFalse(sass.inner_loop(listing(*kernel)).repeats)

    def test_without_a_loop_the_kernel_counts_but_not_its_padding(self) -> None:
        loop = sass.inner_loop(listing(LOAD, FFMA, "EXIT", ".L_x_0:", "BRA `(.L_x_0)", "NOP"))
        self.assertEqual((loop.percent, loop.repeats), (33, False))


class Listing(unittest.TestCase):
    def test_only_atomics_on_floats_count(self) -> None:
        floats = ["REDG.E.ADD.F32.FTZ.RN.STRONG.GPU", "ATOM.E.ADD.F16x2.RN", "ATOMS.CAST.SPIN"]
        floats += ["ATOM.E.CAS.STRONG.GPU"]
        others = ["REDG.E.MIN.STRONG.GPU", "ATOMS.ADD", "HMMA.16816.F32", "REDUX.SUM"]
        self.assertEqual(sass.float_atomics(listing(*(f"{x} R1, R2" for x in floats + others))), 4)

    def test_the_log_gives_registers_spills_and_stack(self) -> None:
        log = (
            "ptxas         .     8 bytes stack frame, 12 bytes spill stores, 20 bytes spill loads\n"
            "ptxas info    : Used 48 registers, used 0 barriers, 8 bytes cumulative stack size\n"
        )
        code = machine_code.parse("a", log, listing(FFMA, "EXIT"))
        self.assertEqual((code.registers, code.spill_bytes, code.stack_bytes), (48, 12, 8))


def shared(number: int, size: int, offset: int) -> str:
    return (
        f"// Shared array size: {size // 4}, {size} bytes\nfloat *shared_memory_{number} = "
        f"reinterpret_cast<float*>(&dynamic_shared_mem[{offset}]);\n"
    )


class Canonical(unittest.TestCase):
    MEMORY = "extern __shared__ __align__(16) uint8 dynamic_shared_mem[];\n"

    def test_the_order_of_declarations_is_lost_and_that_of_statements_is_kept(self) -> None:
        types = [f"struct __align__(8) {name}_2 {{\n    {name} i_0;\n}};\n" for name in "ab"]
        variables = ["float l_mut_1;\n", "uint32 l_mut_2;\n"]
        body = "l_mut_2 = 1;\nl_mut_1 = 0;\n"
        one = [*types, self.MEMORY, shared(1, 20, 0), shared(2, 64, 32), *variables, body]
        other = [*types[::-1], self.MEMORY, shared(2, 64, 0), shared(1, 20, 64), *variables[::-1]]
        self.assertEqual(canonical("".join(one)), canonical("".join([*other, body])))
        self.assertTrue(canonical("".join(one)).endswith(body))

    def test_shared_arrays_are_aligned_and_apart(self) -> None:
        source = canonical(self.MEMORY + shared(2, 64, 0) + shared(1, 20, 64))
        self.assertRegex(source, r"shared_memory_1 .*\[0\]\);\n.*shared_memory_2 .*\[32\]")
