"""Puts keys in the environment for the length of a session."""

import os
from functools import partial

import pytest

from taximeter.api.keys import load_env_file

_KEY_VARIABLES = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY")


def provide_keys(config: pytest.Config, *, stand_in: bool) -> None:
    """From `.env`. The SDKs refuse to start without a key, so a replay, which sends nothing, gets a `stand_in`."""
    before = set(os.environ)
    for folder in (config.invocation_params.dir, config.rootpath):
        load_env_file(folder)
    for name in _KEY_VARIABLES if stand_in else ():
        os.environ[name] = os.environ.get(name) or "taximeter-replay-needs-no-key"
    for name in set(os.environ) - before:
        config.add_cleanup(partial(_unset, name))


def _unset(name: str) -> None:
    os.environ.pop(name, None)
