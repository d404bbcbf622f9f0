"""Puts keys in the environment for the length of a session."""

import os
from contextlib import ExitStack

import pytest

from taximeter.errors import UsageError
from taximeter.run.keys import load_env_file, stand_in_keys


def provide_keys(config: pytest.Config, *, stand_in: bool) -> None:
    before, cleanup = set(os.environ), ExitStack()
    config.add_cleanup(cleanup.close)
    try:
        for folder in (config.invocation_params.dir, config.rootpath):
            load_env_file(folder)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    for name in set(os.environ) - before:
        cleanup.callback(os.environ.pop, name, None)
    if stand_in:
        cleanup.enter_context(stand_in_keys())
