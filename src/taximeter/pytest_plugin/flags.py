"""The plugin's options. Each is the flag of `taximeter eval` with `taximeter-` in front."""

import re
from argparse import Namespace
from typing import Any

import pytest

SUITES_INI = "taximeter_suites"


def rate(text: str) -> float:
    """Reads 0.8 or 80%. argparse names this function when it refuses a value."""
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


_FLAGS: dict[str, dict[str, Any]] = {
    "model": {"metavar": "MODEL", "help": "the model of every case whose test names none"},
    "trials": {"metavar": "N", "type": int, "help": "trials per case"},
    "min-pass-rate": {"metavar": "RATE", "type": rate, "help": "the share of its trials that each case must pass"},
    "budget": {"metavar": "DOLLARS", "help": "stop spending at this total for the session"},
    "record": {"metavar": "DIR", "help": "record cassettes, buying only what changed"},
    "rerecord": {"action": "store_true", "help": "with --taximeter-record: buy every call again"},
    "replay": {"metavar": "DIR", "help": "answer from cassettes, with no key"},
    "replay-ignore": {"metavar": "REGEX", "action": "append", "help": "text that may differ from the recording"},
    "price-as": {"metavar": "MODEL", "help": "price every call as this model's"},
    "store": {"choices": ["full", "no-text", "off"], "help": "store the session's cases as one run (default: off)"},
}
_COMMAND_FLAG = re.compile(rf"(?<![\w-])--({'|'.join(_FLAGS)})(?![\w-])")


def add_to(parser: pytest.Parser) -> None:
    group = parser.getgroup("taximeter")
    for name, settings in _FLAGS.items():
        group.addoption(f"--taximeter-{name}", default=None, **settings)
    parser.addini(
        SUITES_INI,
        "glob patterns of the files to collect as taximeter suites",
        type="args",
        default=["*.eval.yaml", "*.eval.yml", "*.eval.json", "*.eval.py"],
    )


def given(namespace: Namespace) -> dict[str, Any]:
    """The flags that were set, by the names of `evaluate`'s options."""
    names = (name.replace("-", "_") for name in _FLAGS)
    return {name: value for name in names if (value := getattr(namespace, f"taximeter_{name}", None)) is not None}


def respelt(message: str) -> str:
    """Advice about the command's flags, with ours in their place."""
    return _COMMAND_FLAG.sub(r"--taximeter-\1", message)
