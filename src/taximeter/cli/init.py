"""`taximeter init`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from taximeter.errors import UsageError

_WORKFLOW = ".github/workflows/evals.yml"
# Each file's source, inside the package.
_FILES = {
    "agent.py": "starter/agent.py",
    "suite.yaml": "starter/suite.yaml",
    "suite.schema.json": "evals/suites/suite.schema.json",
    ".env.example": "starter/env.example",
    _WORKFLOW: "starter/workflow.yml",
}
_LINES_THAT_IGNORE_ENV = {b".env", b"/.env", b"**/.env", b".env*", b"*.env"}


def command(folder: Annotated[Path, Argument(metavar="[DIR]", help="Made if it is missing.")] = Path()) -> None:
    """Write a small agent, a suite and a CI workflow to start from. No file is overwritten."""
    from taximeter.report.screen import Screen
    from taximeter.report.text import one_line
    from taximeter.run.keys import load_env_file

    screen, skipped = Screen(), []

    def say(*lines: str) -> None:
        screen.write(lines)

    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, source in _FILES.items():
            if not _create(folder / name, _packaged(source)):
                skipped.append(name)
            say(one_line(f"skipped {folder / name}: it exists" if name in skipped else f"wrote {folder / name}", None))
        say(one_line(_ignore_env(folder / ".gitignore"), None))
        load_env_file(folder)
    except OSError as error:
        reason = "a file is in the way of this folder" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"cannot write {error.filename or folder}: {reason}") from None
    say("", *_next_steps(folder), "", *_cautions(folder, skipped))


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


def _next_steps(folder: Path) -> list[str]:
    from taximeter.report.text import one_line

    is_here = folder.resolve() == Path.cwd()
    lines = ["Next:", *([] if is_here else [f"  cd {one_line(shlex.quote(str(folder)), None)}"])]
    if os.environ.get("ANTHROPIC_API_KEY"):
        return [*lines, "  taximeter eval suite.yaml", "  taximeter chat suite.yaml    # /save NAME keeps a case"]
    if os.environ.get("OPENAI_API_KEY"):
        return [*lines, "  taximeter eval suite.yaml --model openai:gpt-4.1-mini"]
    has_env = (folder / ".env").exists()
    return [
        *lines,
        "  # put ANTHROPIC_API_KEY in .env" if has_env else "  cp .env.example .env    # and put your key in it",
        "  taximeter eval suite.yaml",
        "With no key, use a model on this machine:",
        "  taximeter eval suite.yaml --model ollama:NAME",
        "  taximeter eval suite.yaml --model local    # needs the extra `local`",
    ]


def _cautions(folder: Path, skipped: list[str]) -> list[str]:
    cautions = []
    if "agent.py" in skipped and "suite.yaml" not in skipped:
        cautions.append("suite.yaml was written for the starter agent: set its `agent:` and its cases to fit yours.")
    if _WORKFLOW not in skipped:
        cautions.append(
            "The workflow installs from your requirements.txt. taximeter is not on PyPI, so name it there by "
            "its git URL or a wheel's path. The top of the workflow lists what else it needs."
        )
        here = folder.resolve()
        if not (here / ".git").exists() and any((parent / ".git").exists() for parent in here.parents):
            cautions.append("GitHub reads workflows only at a repository's root: move it there, and adjust its paths.")
    return cautions
