"""Makes a new crate from each of the README's ways in, outside the checkout, and runs it.

Each gets our crates once by a git URL, and once from the output of `cargo package`. As a new user's
crate does, it takes the newest versions of its dependencies.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import sources
from sources import CHECKOUT, Source
from ways import BURNS, Way, ways_of

# These only shorten the build. The programs are small, and optimising the kernels takes minutes for
# each source and each Burn.
QUICK_BUILD = [
    "--config=profile.dev.debug=false",
    "--config=profile.dev.package.convkit-cpu.opt-level=0",
    "--config=profile.dev.package.convkit-geometry.opt-level=0",
]


def new_crate(way: Way, source: Source, folder: Path) -> Path:
    name = re.sub(r"\W+", "-", f"{way.heading} by {source.name}").lower()
    crate = sources.new_folder(folder / name)
    subprocess.run(["cargo", "init", "--quiet", "--vcs=none"], cwd=crate, check=True)
    manifest = crate / "Cargo.toml"
    package = manifest.read_text().partition("[dependencies]")[0]
    manifest.write_text(f"{package}{way.tables(source.location)}\n{source.patches}")
    (crate / "src/main.rs").write_text(way.program)
    return crate


def check_resolution(way: Way, lock_file: str) -> None:
    """Fails on what cargo lets pass: another Burn, a registry's copy of ours, a stray profile."""
    packages = tomllib.loads(lock_file)["package"]
    burns = [package["version"] for package in packages if package["name"] == "burn"]
    if [version.rpartition(".")[0] for version in burns] != [way.burn]:
        raise ValueError(f"'{way.heading}' needs Burn {way.burn} alone, and gets {burns}")
    ours = [package for package in packages if "convkit" in package["name"]]
    for package in ours:
        if package.get("source", "").startswith("registry"):
            raise ValueError(f"{package['name']} comes from a registry, not from this checkout")
    for name in tomllib.loads(way.profile)["profile"]["dev"]["package"]:
        if "convkit" in name and all(package["name"] != name for package in ours):
            raise ValueError(f"the README's profile names {name}, which '{way.heading}' lacks")


def run(way: Way, source: Source, folder: Path, options: list[str]) -> None:
    print(f"{way.heading}, by {source.name}", flush=True)
    start = time.monotonic()
    crate = new_crate(way, source, folder)
    subprocess.run(["cargo", "generate-lockfile", "--quiet"], cwd=crate, check=True)
    check_resolution(way, (crate / "Cargo.lock").read_text())
    # One folder for all, so that each Burn is built once.
    command = ["cargo", "run", "--quiet", f"--target-dir={folder / 'target'}", *options]
    subprocess.run(command, cwd=crate, check=True)
    print(f"passed in {time.monotonic() - start:.0f} s", flush=True)


def check(folder: Path, burn: str | None, options: list[str]) -> None:
    if folder.is_relative_to(CHECKOUT):
        raise ValueError(f"{folder} is inside the checkout")
    ways = ways_of((CHECKOUT / "README.md").read_text())
    selected = [way for way in ways if burn in (None, way.burn)]
    both = [sources.repository(folder / "repository.git"), sources.packages(folder / "packages")]
    for way in selected:
        for source in both:
            run(way, source, folder, options)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/check-readme", description=__doc__)
    add = parser.add_argument
    add("burn", nargs="?", choices=sorted(set(BURNS.values())), help="default: each Burn")
    add("--keep", type=Path, metavar="DIR", help="work in DIR, and leave the crates and builds")
    add(
        "--optimise", action="store_true", help="optimise the kernels, as the README's profile does"
    )
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as temporary:
            folder = (arguments.keep or Path(temporary)).resolve()
            check(folder, arguments.burn, [] if arguments.optimise else QUICK_BUILD)
    except subprocess.CalledProcessError as error:
        sys.exit(f"`{' '.join(error.cmd)}` failed with status {error.returncode}")
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
