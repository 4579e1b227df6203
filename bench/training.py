"""What the peers that train a network share: our examples' options and their summary.json."""

from __future__ import annotations

import argparse
import json
import statistics
from pathlib import Path

from programs import positive


def parse_arguments(description: str | None, length_option: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write summary.json")
    parser.add_argument(f"--{length_option}", type=positive, required=True)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def data_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """In order of name, without hidden files. One is for training and one for testing, at least."""
    files = sorted(path for path in folder.glob("[!.]*") if path.name.lower().endswith(suffixes))
    if len(files) < 2:
        raise SystemExit(f"{folder} must hold at least two {' or '.join(suffixes)} files")
    return files


def finish(
    step_seconds: list[float], scores: dict[str, float], version: str, out: Path | None
) -> None:
    summary = {"step_ms": statistics.median(step_seconds) * 1e3, **scores, "version": version}
    print(json.dumps(summary))
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
        (out / "summary.json").write_text(json.dumps(summary))
