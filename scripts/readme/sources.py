"""The two places from which a user's crate can get ours: a git repository, or packages."""

import os
import shutil
import subprocess
import tarfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# The published packages of each workspace.
PACKAGES = {
    ".": ["burn-convkit", "convkit-cpu", "convkit-cubecl", "convkit-geometry"],
    "burn-0.22": ["burn-convkit-22", "convkit-cubecl-11"],
}
PACKAGED_FILES = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"]
METADATA = ["description", "license", "readme", "keywords", "categories", "rust-version"]


@dataclass(frozen=True)
class Source:
    name: str
    # Stands for the README's git URL.
    location: str
    # Further lines of the manifest.
    patches: str = ""


def new_folder(path: Path) -> Path:
    if path.exists():
        shutil.rmtree(path)
    path.mkdir(parents=True)
    return path


def repository(folder: Path) -> Source:
    """Commits the checkout's files as they are to a new repository. Its own may be shallow."""
    new_folder(folder)
    # Neither the user's hooks and signing, nor the variables that git sets for a hook.
    environment = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
    environment["GIT_CONFIG_GLOBAL"] = os.devnull
    git = [
        "git",
        f"--git-dir={folder}",
        "-c",
        "user.name=CI",
        "-c",
        "user.email=ci@example.invalid",
    ]
    for arguments in (
        ["init", "--quiet", "--bare"],
        [f"--work-tree={CHECKOUT}", "add", "--all"],
        [f"--work-tree={CHECKOUT}", "commit", "--quiet", "--message=The checkout"],
    ):
        subprocess.run([*git, *arguments], cwd=CHECKOUT, env=environment, check=True)
    return Source("git", f'git = "{folder.as_uri()}"')


def packages(folder: Path) -> Source:
    """Unpacks what `cargo package` makes, to stand in for the registry."""
    new_folder(folder)
    for workspace, names in PACKAGES.items():
        # A lock file and a trial build would both look for our other packages in the registry.
        options = ["--quiet", "--allow-dirty", "--exclude-lockfile", "--no-verify"]
        options += [f"--target-dir={folder}", *(f"--package={name}" for name in names)]
        subprocess.run(["cargo", "package", *options], cwd=CHECKOUT / workspace, check=True)
    patches = "[patch.crates-io]\n"
    for archive in sorted(folder.glob("package/*.crate")):
        unpacked = unpack(archive, folder)
        patches += f"{checked_name(unpacked)} = {{ path = '{unpacked}' }}\n"
    return Source("package", 'version = "*"', patches)


def unpack(archive: Path, folder: Path) -> Path:
    with tarfile.open(archive) as file:
        file.extractall(folder, filter="data")
    unpacked = folder / archive.stem
    # Every packaged file has the same old date, so cargo would take an earlier build for current.
    for path in unpacked.rglob("*"):
        path.touch()
    return unpacked


def checked_name(unpacked: Path) -> str:
    """The package's name. Fails if it lacks something that a registry shows."""
    package = tomllib.loads((unpacked / "Cargo.toml").read_text())["package"]
    lacking = [key for key in METADATA if not package.get(key)]
    lacking += [name for name in PACKAGED_FILES if not is_copy(unpacked / name, CHECKOUT / name)]
    if lacking:
        raise ValueError(f"the package {unpacked.name} lacks {', '.join(lacking)}")
    return str(package["name"])


def is_copy(path: Path, original: Path) -> bool:
    return path.exists() and path.read_bytes() == original.read_bytes()
