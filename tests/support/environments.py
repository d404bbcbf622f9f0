"""Environments for tests whose dependencies cannot share the project's, kept between runs in the user's cache."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

PROJECT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "taximeter-tests"


def python_environment(name, requirements, *, with_taximeter=True, options=()):
    """The `bin` folder of a virtual environment. taximeter is installed editable, so it is never stale.

    `options` go to `uv pip install`, for instance `["--resolution", "lowest-direct"]`.
    """
    arguments = [*options, *requirements, *(["--editable", str(PROJECT)] if with_taximeter else [])]
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"] if with_taximeter else {}

    def build(folder):
        _run("uv", "venv", "--no-project", "--python", sys.executable, folder, cwd=folder)
        _run("uv", "pip", "install", "--python", folder / "bin" / "python", *arguments, cwd=folder)

    declared = [project.get(key) for key in ("dependencies", "scripts", "entry-points")]
    return _cached(name, [sys.version, arguments, declared], build) / "bin"


def node_modules(name, package_json):
    """The `node_modules` folder for a package.json."""

    def build(folder):
        shutil.copy(package_json, folder)
        _run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)

    return _cached(name, package_json.read_text(), build) / "node_modules"


def _cached(name, recipe, build):
    """Build again only if the recipe has changed or the last build did not finish."""
    CACHE.mkdir(parents=True, exist_ok=True)
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "built").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            (folder / "built").touch()
    return folder


def _run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
