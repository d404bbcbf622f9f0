"""Writes the page: the packed run, with the styles and scripts inlined under a content security policy."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from taximeter.records import Run, RunSummary
from taximeter.report.files import open_report
from taximeter.report.html.packing import pack_run

_STYLES = ("theme", "base", "parts", "overview", "cases", "trial", "conversation", "compare", "charts")
# Joined into one module, so a file may use what any other declares. `app` starts the page and comes last.
_SCRIPTS = (
    *("dom", "format", "data", "routes", "plot"),
    *("bill", "history", "cases", "audit", "overview"),
    *("steps", "request", "conversation", "waterfall", "context", "difference", "compare", "trial"),
    *("keys", "app"),
)
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def write_html(run: Run, path: str | Path, history: Sequence[RunSummary] = ()) -> None:
    """Write `run` as one page that works offline. `history` is the suite's recent runs, in any order."""
    from jinja2 import Environment, StrictUndefined

    style = "\n".join(_asset(f"styles/{name}.css") for name in _STYLES)
    script = "\n".join(_asset(f"scripts/{name}.js") for name in _SCRIPTS)
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(_asset("page.html.jinja"))
    page = template.render(
        policy=_policy(style, script), style=style, script=script, data=_script_safe_json(pack_run(run, history))
    )
    with open_report(path) as file:
        file.write(page)


def _asset(name: str) -> str:
    return files("taximeter.report.html").joinpath(name).read_text(encoding="utf-8")


def _policy(style: str, script: str) -> str:
    """Only our own style and script apply, nothing is fetched, and no string can become markup."""
    return (
        f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _script_safe_json(data: object) -> str:
    """With no `<`, nothing in it can end the script element or open a comment."""
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return _LONE_SURROGATE.sub("\ufffd", text).replace("<", "\\u003c")
