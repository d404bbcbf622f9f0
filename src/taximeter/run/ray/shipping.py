"""What leaves the driver for the workers, and what never does."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values

from taximeter.errors import UsageError
from taximeter.evals.suite import Suite
from taximeter.metering.recording import TrialRecording
from taximeter.run.lifecycle import OpenRun
from taximeter.run.options import Options
from taximeter.run.plan import Plan
from taximeter.store.database import store_directory
from taximeter.textfiles import read_text

_NEVER_SHIPPED = ("*.env", ".env.*", ".envrc", ".git", ".taximeter", "__pycache__")
_SIGNS_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
_PROVIDER_PREFIXES = (
    *("ANTHROPIC_", "OPENAI_", "AZURE_OPENAI_", "OLLAMA_"),
    *("GEMINI_", "GOOGLE_GENAI_", "GOOGLE_GEMINI_", "GOOGLE_VERTEX_"),
    *("GOOGLE_API_KEY", "GOOGLE_CLOUD_", "CO_API_", "VOYAGE_", "AWS_BEARER_TOKEN_BEDROCK", "AWS_ENDPOINT_URL_BEDROCK"),
    *("AWS_REGION", "AWS_DEFAULT_REGION"),
)
"""AWS access keys open more than a model, so they go only when a `.env` names them."""


@dataclass(frozen=True, slots=True)
class Shipment:
    """All that a worker needs, besides the folder, to arrive at the driver's plan."""

    suites: Mapping[str, str]
    """Each suite's path in the folder, by its name."""
    keyword: Sequence[str] | None
    tags: Sequence[str]
    cases: frozenset[str]
    options: Options
    ignore: Sequence[re.Pattern[str]]
    unowned_recording: TrialRecording | None
    variables: Mapping[str, str] = field(repr=False)
    """Not in the runtime environment, which Ray logs, stores and shows on its dashboard."""

    @classmethod
    def of(
        cls, run: OpenRun, plan: Plan, folder: Path, keyword: Sequence[str] | None, tags: Sequence[str]
    ) -> "Shipment":
        paths = {s.name: (s.folder.resolve() / Path(s.name).name).relative_to(folder).as_posix() for s in plan.suites}
        recording = run.unowned.recording and replace(run.unowned.recording, played=[])
        cases, ignore = frozenset(plan.targets), run.ignore
        return cls(paths, keyword, tags, cases, run.options, ignore, recording, _variables(plan.suites))


def shipped_folder(suites: Sequence[Suite]) -> Path:
    folders = {suite.folder.resolve() for suite in suites}
    common = Path(os.path.commonpath(folders))
    if common not in folders and not common.is_relative_to(Path.cwd()):
        raise UsageError(f"--ray ships one folder, and these suites share none below {common}; run them apart")
    return common


def exclusions(folder: Path) -> list[str]:
    """As .gitignore patterns. Virtual environments and the store are found whatever they are called."""
    patterns, store = list(_NEVER_SHIPPED), store_directory().resolve()
    for parent, folders, files in os.walk(folder):
        here = Path(parent)
        if here != folder and (here == store or _SIGNS_OF_AN_ENVIRONMENT.intersection(folders + files)):
            patterns.append("/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", here.relative_to(folder).as_posix()))
            folders.clear()
        folders[:] = [name for name in folders if name not in _NEVER_SHIPPED]
    return patterns


def _variables(suites: Sequence[Suite]) -> dict[str, str]:
    """The providers' own, and those that a `.env` names: the rest of the driver's environment stays where it is."""
    files = [path for folder in (Path.cwd(), *(s.folder for s in suites)) if (path := folder / ".env").is_file()]
    named = {name for path in files for name in dotenv_values(stream=StringIO(read_text(path)))}
    return {name: value for name, value in os.environ.items() if name in named or name.startswith(_PROVIDER_PREFIXES)}
