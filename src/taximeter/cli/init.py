"""`taximeter init`."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from taximeter.errors import UsageError

_WORKFLOW = ".github/workflows/evals.yml"
_SERVICE_KEYS = ("start", "url")
_LINES_THAT_IGNORE_ENV = {b".env", b"/.env", b"**/.env", b".env*", b"*.env"}


def command(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Made if it is missing.")] = Path(),
    agent: Annotated[str | None, Option(metavar="FILE.py:NAME", help="Write a suite for this agent of yours.")] = None,
    program: Annotated[
        str | None, Option("--command", metavar="COMMAND", help="Write a suite for this program, run in DIR.")
    ] = None,
    service: Annotated[
        str | None,
        Option(metavar="COMMAND|URL", help="Write a suite for a service: how to start it on {port}, or where it runs."),
    ] = None,
    built_in: Annotated[
        bool, Option("--built-in", help="Start from taximeter's own Agent, in place of one on a provider's SDK.")
    ] = False,
) -> None:
    """Write a suite and a CI workflow, for your agent or a small one to start from. No file is overwritten."""
    from taximeter.report.screen import Screen
    from taximeter.report.text import one_line
    from taximeter.run.keys import load_env_file

    if sum(given is not None for given in (agent, program, service)) + built_in > 1:
        raise UsageError("pass only one of --agent, --command, --service and --built-in")
    own, screen, skipped = _own_target(folder, agent, program, service), Screen(), []

    def say(*lines: str) -> None:
        screen.write(lines)

    try:
        folder.mkdir(parents=True, exist_ok=True)
        load_env_file(folder)
        for name, content in _files(own, built_in).items():
            if not _create(folder / name, content):
                skipped.append(name)
            say(one_line(f"skipped {folder / name}: it exists" if name in skipped else f"wrote {folder / name}", None))
        say(one_line(_ignore_env(folder / ".gitignore"), None))
    except OSError as error:
        reason = "a file is in the way of this folder" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"cannot write {error.filename or folder}: {reason}") from None
    say("", *_next_steps(folder, own, built_in), "", *_cautions(folder, skipped, own))


def _own_target(folder: Path, agent: str | None, program: str | None, service: str | None) -> dict[str, str]:
    """The suite's key and value for the user's agent, if one is given. It is not imported or run."""
    from taximeter.evals.suites import service as reading
    from taximeter.evals.suites.imports import split_reference

    if agent is not None:
        source, name = split_reference(agent, Path.cwd())
        if isinstance(source, Path):
            source = Path(os.path.relpath(source, folder.resolve())).as_posix()
        return {"agent": f"{source}:{name}"}
    if program is not None:
        reading.command_words(program, "--command")
        return {"command": program}
    if service is None:
        return {}
    own = {"url" if service.lower().startswith(("http://", "https://")) else "start": service}
    reading.service({**own, "send": {"post": "/{prompt}"}})
    return own


def _files(own: Mapping[str, str], built_in: bool) -> dict[str, bytes]:
    from taximeter.evals.suites.yaml_writer import flow_text

    if own:
        ((key, value),) = own.items()
        files = {"suite.yaml": _filled("own_suite.yaml", key=key, value=flow_text(value), service=key in _SERVICE_KEYS)}
    elif built_in:
        files = {"agent.py": _packaged("starter/built_in_agent.py"), "suite.yaml": _filled("suite.yaml", built_in=True)}
    else:
        keys = {"openai": _has_only_openai_key(), "has_key": _has_key()}
        files = {name: _filled(name, **keys) for name in ("agent.py", "world.py", "suite.yaml")}
        files["other_models.py"] = _packaged("starter/other_models.py")
    files["suite.schema.json"] = _packaged("evals/suites/suite.schema.json")
    files[".env.example"] = _packaged("starter/env.example")
    if "url" not in own:  # The workflow replays and caps, and a service at a URL allows neither.
        key_name = b"OPENAI_API_KEY" if _has_only_openai_key() and not built_in else b"ANTHROPIC_API_KEY"
        files[_WORKFLOW] = _packaged("starter/workflow.yml").replace(b"ANTHROPIC_API_KEY", key_name)
    return files


def _filled(name: str, **values: object) -> bytes:
    from jinja2 import Template

    source = _packaged(f"starter/{name}.jinja").decode()
    template: Template = Template(source, trim_blocks=True, keep_trailing_newline=True)
    return template.render(values).encode()


def _has_key() -> bool:
    return bool(os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("OPENAI_API_KEY"))


def _has_only_openai_key() -> bool:
    return bool(os.environ.get("OPENAI_API_KEY")) and not os.environ.get("ANTHROPIC_API_KEY")


def _packaged(name: str) -> bytes:
    from importlib.resources import files

    return files("taximeter").joinpath(name).read_bytes()


def _create(path: Path, content: bytes) -> bool:
    if os.path.lexists(path):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
    return True


def _ignore_env(path: Path) -> str:
    """The one change to a file that exists: a line at its end, since a committed key is worse."""
    if _create(path, b".env\n__pycache__/\n"):
        return f"wrote {path}"
    content = None if path.is_symlink() or not path.is_file() else path.read_bytes()
    if content is None or b"\0" in content:
        return f"skipped {path}: git cannot read it (a link, or UTF-16), so see to it that .env is ignored"
    if _LINES_THAT_IGNORE_ENV.intersection(map(bytes.rstrip, content.removeprefix(b"\xef\xbb\xbf").splitlines())):
        return f"skipped {path}: it ignores .env already"
    newline = b"\r\n" if b"\r\n" in content else b"\n"
    with path.open("ab") as file:
        file.write((newline if content and not content.endswith(b"\n") else b"") + b".env" + newline)
    return f"added .env to {path}"


def _next_steps(folder: Path, own: Mapping[str, str], built_in: bool) -> list[str]:
    from taximeter.report.text import one_line

    is_here = folder.resolve() == Path.cwd()
    lines = ["Next:", *([] if is_here else [f"  cd {one_line(shlex.quote(str(folder)), None)}"])]
    if own.keys() & _SERVICE_KEYS:
        lines.append("  # in suite.yaml, make `send` fit your service's API")
    if built_in and _has_only_openai_key():
        return [*lines, "  taximeter eval suite.yaml --model openai:gpt-5.4-mini"]
    if own or _has_key():
        return [*lines, "  taximeter eval suite.yaml", "  taximeter chat suite.yaml    # /save NAME keeps a case"]
    has_env = (folder / ".env").exists()
    return [
        *lines,
        "  # put your key in .env" if has_env else "  cp .env.example .env    # and put your key in it",
        "  taximeter eval suite.yaml    # with OpenAI's key, add --model openai:gpt-5.4-mini",
        "With no key, use a model on this machine:",
        "  taximeter eval suite.yaml --model ollama:NAME",
        "  taximeter eval suite.yaml --model local    # needs the extra `local`",
        *([] if built_in else ["The case with a simulated user needs a key, so it is commented out in suite.yaml."]),
    ]


def _cautions(folder: Path, skipped: list[str], own: Mapping[str, str]) -> list[str]:
    cautions = []
    if {"agent.py", "world.py", "other_models.py"} & {*skipped} and "suite.yaml" not in skipped:
        cautions.append(
            "suite.yaml was written for the starter agent and its files. For an agent of yours, delete it and run "
            "`taximeter init --agent FILE.py:NAME`."
        )
    if own and "suite.yaml" in skipped:
        cautions.append(
            "suite.yaml was left as it is, so it may test another agent. Name a new DIR to get a new suite."
        )
    if _WORKFLOW not in skipped and "url" not in own:
        cautions.append(
            "The workflow installs from your requirements.txt. taximeter is not on PyPI, so name it there by "
            "its git URL or a wheel's path. The top of the workflow lists what else it needs."
        )
        here = folder.resolve()
        if not (here / ".git").exists() and any((parent / ".git").exists() for parent in here.parents):
            cautions.append("GitHub reads workflows only at a repository's root: move it there, and adjust its paths.")
    return cautions
