"""Reads the README's ways in: the text that a new user copies."""

import re
from dataclasses import dataclass

# Each way's heading, and the Burn that it must get.
BURNS = {
    "Our layers on Burn 0.21": "0.21",
    "One changed type": "0.21",
    "Our layers on Burn 0.22": "0.22",
}
GIT_URL = 'git = "URL"'
# A block is matched whole, so that a comment in it is not taken for a heading.
HEADING_OR_BLOCK = re.compile(
    r"^#+ (?P<heading>[^\n]*)|^```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^```",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    heading: str
    language: str
    code: str


@dataclass(frozen=True)
class Way:
    heading: str
    burn: str
    dependencies: str
    profile: str
    program: str

    def tables(self, location: str) -> str:
        """Its part of a manifest, with `location` in place of the git URL."""
        return f"{self.dependencies.replace(GIT_URL, location)}\n{self.profile}"


def blocks_of(markdown: str) -> list[Block]:
    blocks = []
    heading = ""
    for found in HEADING_OR_BLOCK.finditer(markdown):
        if found["heading"]:
            heading = found["heading"]
        else:
            blocks.append(Block(heading, found["language"], found["code"]))
    return blocks


def only(blocks: list[Block], language: str, text: str, place: str) -> str:
    """The code of the one block in this language that holds `text`."""
    found = [block.code for block in blocks if block.language == language and text in block.code]
    if len(found) != 1:
        raise ValueError(f"{place} needs one {language} block with `{text}`, and has {len(found)}")
    return found[0]


def ways_of(readme: str) -> list[Way]:
    blocks = blocks_of(readme)
    profile = only(blocks, "toml", "[profile.dev", "the README")
    ways = []
    for heading, burn in BURNS.items():
        section = [block for block in blocks if block.heading == heading]
        place = f"the README's section '{heading}'"
        dependencies = only(section, "toml", GIT_URL, place)
        program = only(section, "rust", "fn main", place)
        ways.append(Way(heading, burn, dependencies, profile, program))
    return ways
