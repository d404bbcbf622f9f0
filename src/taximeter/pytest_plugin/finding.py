"""Decides which files are suites, without loading any."""

import re
from collections.abc import Sequence
from pathlib import Path

import pytest

from taximeter.pytest_plugin.flags import SUITES_INI

_YAML = (".yaml", ".yml")
_TOP_LEVEL_KEY = re.compile(rb"^[\"']?(agent|command|service|cases)[\"']?[ \t]*:", re.MULTILINE)
_BYTES_TO_READ = 1 << 20


def is_suite(path: Path, parent: pytest.Collector, claims: Sequence[pytest.Collector]) -> bool:
    """A file that another plugin `claims` is theirs. pytest itself takes any Python file named to it for a module."""
    if any(not isinstance(claim, pytest.Module) for claim in claims):
        return False
    if any(path.match(pattern) for pattern in parent.config.getini(SUITES_INI)):
        return True
    if path.suffix in (*_YAML, ".json") and parent.session.isinitpath(path):
        return True
    return path.suffix in _YAML and path.name.startswith("test_") and _has_the_keys_of_a_suite(path)


def _has_the_keys_of_a_suite(path: Path) -> bool:
    """Other tools use the name `test_*.yaml` too."""
    try:
        with path.open("rb") as file:
            start = file.read(_BYTES_TO_READ)
    except OSError:
        return False
    # Without its byte-order mark and zeros, ASCII is the same in every encoding that a suite may have.
    keys = set(_TOP_LEVEL_KEY.findall(start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")))
    return b"cases" in keys and len(keys) > 1
