"""What compare_gpu.py concludes from figures, and how it gets past a failing workload."""

from __future__ import annotations

import json
import sys
import tempfile
import unittest
from pathlib import Path

import gpu_programs
import gpu_targets
from gpu_results import NETWORK, OURS, Figure, GpuResults

# Stands for convkit-bench: "silent" has no times, and "half" fails after its first pass.
BENCH = """
import json, sys
for name in (entry["name"] for entry in json.load(open(sys.argv[1]))):
    for step in [] if name == "silent" else ["forward", "train"]:
        if name == "broken" or (name, step) == ("half", "train"):
            sys.exit(1)
        print(json.dumps({"name": name, "pass": step, "ms": 1.0}))
"""


def misses(op: str, precision: str, side: str, speed: float) -> list[str]:
    figure = Figure("a", op, "train", precision, {OURS: [9, 2], side: [2 * speed, 99]})
    return list(gpu_targets.misses([figure]))


class Targets(unittest.TestCase):
    def test_each_target_is_met_at_its_speed_and_missed_below(self) -> None:
        for op, precision, side, least in [
            ("glu", "tf32", "burn", 1.0),
            ("conv3d", "f32", "cudnn", 0.95),
            (NETWORK, "f16", "cudnn", 0.5),
            ("sparse_conv", "f16", "spconv", 0.8),
            ("norm", "f32", "copy", 0.6),
        ]:
            self.assertEqual(misses(op, precision, side, least), [])
            expected = f"a train {precision}: {least - 0.01:.2f}x of {side}, needs {least}"
            self.assertEqual(misses(op, precision, side, least - 0.01), [expected])

    def test_a_target_covers_only_its_operators_and_precision(self) -> None:
        self.assertEqual(misses("conv3d", "tf32", "cudnn", 0.1), [])
        self.assertEqual(misses("row_conv", "f32", "cudnn", 0.1), [])
        self.assertEqual(misses("resize", "f32", "copy", 0.1), [])

    def test_a_target_without_figures_is_not_called_met(self) -> None:
        figures = [
            Figure(name, "conv2d", "train", "f32", {OURS: [1], "burn": [ms]})
            for name, ms in [("a", 8.0), ("b", 0.5)]
        ]
        rows = gpu_targets.table(figures).splitlines()
        self.assertEqual(rows[2], "| Never slower than Burn | 1 of 2 | 2.00x | 0.50x |")
        self.assertTrue(all("not measured" in row for row in rows[3:]))


class Running(unittest.TestCase):
    def test_a_failing_workload_costs_no_other_its_figures(self) -> None:
        names = ["a", "silent", "broken", "b", "half", "c"]
        with tempfile.TemporaryDirectory() as folder:
            batch = gpu_programs.measure_all(
                [sys.executable, "-c", BENCH], [{"name": name} for name in names], Path(folder, "f")
            )
        self.assertEqual(batch.failed, ["broken", "half"])
        passes = {name: len(times) for name, times in batch.times.items()}
        self.assertEqual(passes, {"a": 2, "b": 2, "half": 1, "c": 2})

    def test_the_file_has_the_card_and_every_round(self) -> None:
        card = gpu_programs.adapter_in("a warning\nadapter: NVIDIA H100\n")
        results = GpuResults("cuda", 10, "generated", card or "")
        for precision, ms in [("f32", 2.0), ("f16", 1.0), ("f32", 3.0)]:
            results.add("a", "conv2d", precision, OURS, {"forward": ms})
        with tempfile.TemporaryDirectory() as folder:
            results.save(Path(folder, "f"))
            saved = json.loads(Path(folder, "f").read_text())
        self.assertEqual(saved["card"], "NVIDIA H100")
        self.assertEqual([figure["ms"][OURS] for figure in saved["figures"]], [[2, 3], [1]])
