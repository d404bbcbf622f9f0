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

# What every page has. The scripts are joined into one module, so a file may use what any other declares.
_SHELL_STYLES = ("theme", "base", "parts", "charts")
_SHELL_SCRIPTS = ("dom", "format", "plot", "shell")
_RUN_STYLES = ("overview", "cases", "trial", "conversation", "markdown", "labels", "compare")
_RUN_SCRIPTS = (
    *("data", "routes", "place", "search", "json", "markdown", "texts", "labels"),
    *("bill", "savings", "history", "checks", "filters", "cases", "diagnosis", "audit", "overview"),
    *("steps", "request", "tools", "conversation", "waterfall", "content", "context", "difference", "compare", "trial"),
    *("keys", "app"),  # `app` starts the page, so it comes last
)
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def write_html(run: Run, path: str | Path, history: Sequence[RunSummary] = ()) -> None:
    """Write `run` as one page that works offline. `history` is the suite's recent runs, in any order."""
    write_page(path, pack_run(run, history), script=_scripts(_RUN_SCRIPTS), style=_styles(_RUN_STYLES))


def write_page(path: str | Path, data: object, *, script: str, style: str = "") -> None:
    """Write a page with the viewer's masthead, theme and helpers. `script` reads `data` as DATA and fills VIEW."""
    from jinja2 import Environment, StrictUndefined

    style, script = f"{_styles(_SHELL_STYLES)}\n{style}", f"{_scripts(_SHELL_SCRIPTS)}\n{script}"
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(_asset("page.html.jinja"))
    page = template.render(policy=_policy(style, script), style=style, script=script, data=_script_safe_json(data))
    with open_report(path) as file:
        file.write(page)


def _styles(names: Sequence[str]) -> str:
    return "\n".join(_asset(f"styles/{name}.css") for name in names)


def _scripts(names: Sequence[str]) -> str:
    return "\n".join(_asset(f"scripts/{name}.js") for name in names)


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
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"), check_circular=False)
    return (text if text.isascii() else _LONE_SURROGATE.sub("\ufffd", text)).replace("<", "\\u003c")
