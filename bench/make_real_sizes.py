#!/usr/bin/env python3
"""Generates CT scans and LiDAR tiles of real sizes, to measure the examples' memory on.

It writes two scans into FOLDER/scans and two tiles into FOLDER/tiles, and needs nibabel and laspy.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import laspy
import numpy as np
from nibabel.nifti1 import Nifti1Image

SCAN_SIZE = (512, 512, 200)
# In LPS, as scanners store them.
SCAN_AFFINE = np.diag([-0.8, -0.8, 1.5, 1.0])
TILE_POINTS = 20_000_000
TILE_METRES = 1200.0
LOT_METRES = 30.0
GROUND, TREE, BUILDING = 2, 5, 6


def write_scan(folder: Path, seed: int) -> None:
    """A body in air, with a bright organ and a dark one."""
    rng = np.random.default_rng(seed)
    x, y, z = np.meshgrid(
        *(np.linspace(-1, 1, size) for size in SCAN_SIZE), sparse=True, indexing="ij"
    )
    labels = np.zeros(SCAN_SIZE, np.uint8)
    for label, radius in ((1, 0.3), (2, 0.15)):
        centre = rng.uniform(-0.4, 0.4, 3)
        distance = (x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2
        labels[distance < radius**2] = label
    tissue = np.array([40, 400, -300], np.int16)[labels]
    noise = rng.integers(-60, 60, SCAN_SIZE, np.int16)
    image = np.where(x**2 + y**2 < 0.8, tissue, np.int16(-1000)) + noise
    for kind, volume in (("images", image), ("labels", labels)):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        Nifti1Image(volume, SCAN_AFFINE).to_filename(folder / kind / f"{seed}.nii.gz")


def write_tile(folder: Path, seed: int) -> None:
    """A hilly town from the air, with a house and a tree on each lot."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, TILE_METRES, (2, TILE_POINTS))
    east, north = x % LOT_METRES, y % LOT_METRES
    classes = np.full(TILE_POINTS, GROUND, np.uint8)
    z = 12 * np.sin(x / 250 + seed) + 0.02 * y + rng.normal(0, 0.03, TILE_POINTS)

    on_roof = (east < 14) & (north < 11)
    classes[on_roof] = BUILDING
    z[on_roof] += 4 + (x[on_roof] // LOT_METRES + y[on_roof] // LOT_METRES) % 9
    in_crown = ((east - 22) ** 2 + (north - 21) ** 2 < 36) & (rng.random(TILE_POINTS) < 0.8)
    classes[in_crown] = TREE
    z[in_crown] += rng.uniform(3, 12, int(in_crown.sum()))

    tile = laspy.create(point_format=6, file_version="1.4")
    tile.x, tile.y, tile.z, tile.classification = x, y, z, classes
    folder.mkdir(parents=True, exist_ok=True)
    tile.write(folder / f"{seed}.las")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    folder = parser.parse_args().folder
    for seed in range(2):
        write_scan(folder / "scans", seed)
        write_tile(folder / "tiles", seed)


if __name__ == "__main__":
    main()
