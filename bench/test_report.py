"""The arithmetic between raw times and published figures. Run `python3 -m unittest` here."""

from __future__ import annotations

import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import chart
import tables
import workloads
from results import OURS, WRAPPED, Results, Timing, TrainingRun

TIMINGS = [
    Timing("a", "g", "forward", {OURS: [3, 1], "pytorch": [8, 9], "onnxruntime": [0.25]}),
    Timing("a", "g", "train", {OURS: [4], "pytorch": [6]}),
    Timing("b", "g", "forward", {OURS: [2], "pytorch": [1]}),
    Timing("b", "g", "train", {OURS: [1000], "pytorch": [1500]}),
]
RESULTS = Results("A processor", 2, "AVX2", {}, timings=TIMINGS)


class Report(unittest.TestCase):
    def test_best_rounds_count_and_onnx_runtime_stands_apart(self) -> None:
        expected = [
            "| Layer | Forward: ours | PyTorch | ONNX Runtime | Training: ours | PyTorch |",
            "|---|---|---|---|---|---|",
            "| a | 1.00 | 8.00 (8.0x) | 0.250 (0.25x) | 4.00 | 6.00 (1.50x) |",
            "| b | 2.00 | 1.00 (0.50x) |  | 1,000 | 1,500 (1.50x) |",
            "| Geometric mean |  | **2.0x** | **0.25x** |  | **1.50x** |",
        ]
        self.assertEqual(tables.group_table(TIMINGS).splitlines(), expected)

    def test_a_layer_left_out_of_the_mean_keeps_its_row(self) -> None:
        table = tables.group_table(TIMINGS, frozenset("a"))
        self.assertIn("| a (not in the mean) | 1.00 |", table)
        self.assertIn("| Geometric mean |  | **0.50x** |", table)

    def test_the_faster_sparse_peer_counts(self) -> None:
        timing = Timing("s", "g", "cold", {OURS: [1], "minkowski": [5], "spconv": [3]})
        self.assertIn("| s | 1.00 | 3.00 (3.0x) |", tables.group_table([timing]))

    def test_the_wrapper_and_our_layers_are_both_set_against_burn(self) -> None:
        timings = [
            Timing("a", "g", "infer", {"burn": [9, 8], WRAPPED: [4], OURS: [1]}),
            Timing("b", "g", "infer", {"burn": [16], WRAPPED: [2, 3], OURS: [2]}),
        ]
        expected = [
            "| a | 8.00 | 4.00 (2.0x) | 1.00 (8.0x) |",
            "| b | 16.0 | 2.00 (8.0x) | 2.00 (8.0x) |",
            "| Geometric mean |  | **4.0x** | **8.0x** |",
        ]
        self.assertEqual(tables.wrapped_table(timings).splitlines()[2:], expected)

    def test_training_shows_every_seed(self) -> None:
        runs = [
            TrainingRun("net", OURS, 0, 100, "dice", 0.8, 50),
            TrainingRun("net", "pytorch", 0, 400, "dice", 0.3, 500),
            TrainingRun("net", "pytorch", 1, 250, "dice", 0.9, 600),
        ]
        self.assertIn("| PyTorch | 250 (2.5x) | 0.300, 0.900 | 600 |", tables.training_table(runs))

    def test_a_saved_file_loads_unchanged(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "results.json"
            RESULTS.save(path)
            self.assertEqual(Results.load(path), RESULTS)

    def test_the_chart_has_a_bar_for_each_layer_and_pass(self) -> None:
        svg = ElementTree.fromstring(chart.draw([RESULTS]))
        bars = [element for element in svg if element.get("stroke") in chart.COLOURS.values()]
        self.assertEqual(len(bars), len(TIMINGS))

    def test_dense_and_sparse_cover_the_built_in_workloads(self) -> None:
        built_in = workloads.load(workloads.BUILT_IN)
        self.assertEqual(workloads.select(built_in, ["dense", "sparse"]), built_in)
        with self.assertRaisesRegex(SystemExit, "everyday"):
            workloads.select(built_in, ["evryday"])
