"""The code blocks of a page of the manual."""

import re
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"(?:#|//) ([\w./-]+\.\w+)\n")


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def file(self):
        """The name in a first line such as `# suite.yaml`."""
        return match[1] if (match := _FILE_NAME.match(self.text)) else None


def code_blocks(page, language=None):
    """`page` is a path, or a name in docs/."""
    blocks = [Block(*found) for found in _FENCED.findall((DOCS / page).read_text(encoding="utf-8"))]
    return [block for block in blocks if language in (None, block.language)]
