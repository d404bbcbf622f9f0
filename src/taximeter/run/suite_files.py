"""Suites named on a command line."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from taximeter.evals.suite import Suite
from taximeter.evals.suites.load import load_suite
from taximeter.evals.suites.validate import select
from taximeter.run.keys import load_env_file


def run_name(paths: Sequence[Path], keyword: str | Sequence[str] | None = None, tags: Sequence[str] = ()) -> str:
    """The same however the paths were typed, so that `--resume` finds the run. A selection is a run apart."""
    names = [os.path.relpath(path) if path.resolve().is_relative_to(Path.cwd()) else path.resolve() for path in paths]
    keywords = [keyword] if isinstance(keyword, str) else keyword or ()
    selection = [*(f"-k {word}" for word in sorted(keywords)), *(f"--tag {tag}" for tag in sorted(tags))]
    return " ".join([*(Path(name).as_posix() for name in names), *selection])


def load_suites(
    paths: Sequence[Path], keyword: str | Sequence[str] | None = None, tags: Sequence[str] = ()
) -> list[Suite]:
    """With only the cases that `-k` and `--tag` select."""
    for path in paths:
        load_env_file(path.parent)
    suites = [load_suite(path) for path in paths]
    if not keyword and not tags:
        return suites
    chosen = {id(case) for case in select([case for suite in suites for case in suite.cases], keyword, tags)}
    narrowed = [replace(suite, cases=[case for case in suite.cases if id(case) in chosen]) for suite in suites]
    return [suite for suite in narrowed if suite.cases]
