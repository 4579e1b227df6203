"""From raw times to speed-ups: who counts as the other side, and by how much we lead or trail."""

from __future__ import annotations

from statistics import geometric_mean

from results import OURS, TITLES, Timing

PASS_TITLES = {
    "cold": "Cold",
    "forward": "Forward",
    "infer": "Inference",
    "train": "Training",
    "cold-train": "Cold training",
}

# Sides of which the faster counts.
Rival = tuple[str, ...]

PYTORCH: Rival = ("pytorch",)
SPARSE_PEERS: Rival = ("minkowski", "spconv")
# ONNX Runtime stands apart from PyTorch because it packs its weights ahead.
RIVALS: list[Rival] = [
    PYTORCH,
    SPARSE_PEERS,
    ("onnxruntime",),
    ("openvino",),
    ("burn",),
    ("convkit-gemm",),
    ("convkit-f16",),
    ("convkit-bf16",),
]


def rival_title(rival: Rival) -> str:
    return TITLES[rival[0]] if len(rival) == 1 else "Faster peer"


def ratio(timing: Timing, rival: Rival) -> float | None:
    """The rival's time over ours."""
    ours = timing.best_ms(OURS)
    theirs = timing.best_ms(*rival)
    return None if ours is None or theirs is None else theirs / ours


def ratios(timings: list[Timing], rival: Rival) -> list[float]:
    return [value for timing in timings if (value := ratio(timing, rival)) is not None]


def mean_ratio(timings: list[Timing], rival: Rival) -> float | None:
    values = ratios(timings, rival)
    return geometric_mean(values) if values else None


def by_group(timings: list[Timing]) -> dict[str, list[Timing]]:
    groups: dict[str, list[Timing]] = {}
    for timing in timings:
        groups.setdefault(timing.group, []).append(timing)
    return groups


def by_pass(timings: list[Timing]) -> dict[str, list[Timing]]:
    passes = {name: [t for t in timings if t.pass_name == name] for name in PASS_TITLES}
    return {name: members for name, members in passes.items() if members}
