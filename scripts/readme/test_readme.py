"""How the README is read, and what a new crate must resolve to."""

import unittest

from check_readme import check_resolution
from ways import BURNS, ways_of

PROFILE = "# A comment.\n[profile.dev.package.convkit-cpu]\nopt-level = 3\n"


def section(heading: str) -> str:
    dependencies = f'[dependencies]\n# {heading}!\nours = {{ git = "URL" }}\n'
    program = f"fn main() {{}} // {heading}\n"
    return f"### {heading}\n\n```toml\n{dependencies}```\n\n```rust,ignore\n{program}```\n\n"


README = "".join(map(section, BURNS)) + f"```toml\n{PROFILE}```\n"


def lock_file(*packages: tuple[str, str, str]) -> str:
    entry = '[[package]]\nname = "{}"\nversion = "{}"\nsource = "{}"\n'
    return "".join(entry.format(*package) for package in packages)


class Ways(unittest.TestCase):
    def test_each_has_its_own_blocks_and_the_profile(self) -> None:
        for heading, way in zip(BURNS, ways_of(README), strict=True):
            self.assertEqual(way.program, f"fn main() {{}} // {heading}\n")
            expected = f"[dependencies]\n# {heading}!\nours = {{ here }}\n\n{PROFILE}"
            self.assertEqual(way.tables("here"), expected)

    def test_a_missing_section_is_named(self) -> None:
        with self.assertRaisesRegex(ValueError, "'One changed type' needs one toml block"):
            ways_of(README.replace("### One changed type", "### Another"))


class Resolution(unittest.TestCase):
    def test_each_wrong_resolution_fails(self) -> None:
        way = ways_of(README)[0]
        burn = ("burn", "0.21.0", "registry+a")
        ours = ("convkit-cpu", "0.1.0", "git+b")
        check_resolution(way, lock_file(burn, ours))
        for message, packages in {
            "needs Burn 0.21 alone": [burn, ours, ("burn", "0.22.1", "registry+a")],
            "comes from a registry": [burn, ("convkit-cpu", "0.1.0", "registry+a")],
            "profile names convkit-cpu": [burn],
        }.items():
            with self.assertRaisesRegex(ValueError, message):
                check_resolution(way, lock_file(*packages))
