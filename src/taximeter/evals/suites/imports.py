"""Imports the user's code from "file.py:name" or "package.module:name"."""

import hashlib
import importlib
import importlib.util
import os
import re
import sys
import threading
import traceback
from pathlib import Path
from types import ModuleType

from taximeter.errors import TaximeterError, UsageError, did_you_mean
from taximeter.evals.suites.nodes import LocatedError
from taximeter.textfiles import missing_file

_REFERENCE = re.compile(r"(?P<source>.+\.py|\w+(?:\.\w+)*):(?P<name>\w+(?:\.\w+)*)")
_OWN_FOLDER = str(Path(__file__).parents[2])

_lock = threading.RLock()
_loaded: dict[Path, ModuleType] = {}
_set_aside: dict[Path, dict[str, ModuleType]] = {}
"""For each folder in use, its modules whose names another folder has since needed."""


def import_object(ref: str, folder: Path) -> object:
    """A file is executed once, whoever asks, and can import its neighbours."""
    source, name = split_reference(ref, folder)
    with _lock:
        _find_the_project()
        if isinstance(source, Path):
            found: object = import_file(source, folder)
        else:
            _bring_forward(folder.resolve())
            found = _import_module(source)
    for part in name.split("."):
        if not hasattr(found, part):
            public = [each for each in dir(found) if not each.startswith("_")]
            raise UsageError(f"{source} has no {name!r}{did_you_mean(part, public)}")
        found = getattr(found, part)
    return found


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def split_reference(ref: str, folder: Path) -> tuple[Path | str, str]:
    """The file, which exists, or the module; and the name in it. Nothing is executed."""
    parts = _REFERENCE.fullmatch(ref.strip())
    if parts is None:
        raise UsageError(f"expected file.py:name or package.module:name, got {ref!r}")
    if not parts["source"].endswith(".py"):
        return parts["source"], parts["name"]
    return _existing(folder / parts["source"].replace("\\", "/")), parts["name"]


def import_file(path: Path, folder: Path) -> ModuleType:
    file = _existing(path).resolve()
    root = file.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    with _lock:
        _find_the_project()
        _bring_forward(folder.resolve())
        # An installed package's root, such as site-packages, keeps its place.
        if root == file.parent or root in _set_aside or str(root) not in sys.path:
            _bring_forward(root)
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))  # last, so that a package's own openai.py hides no library
        if file not in _loaded:
            _loaded[file] = _already_imported(file) or _execute(file, root)
        return _loaded[file]


def _find_the_project() -> None:
    """A suite in evals/ may name a package at the root from which it is run. Last, so that it hides nothing."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)


def _existing(path: Path) -> Path:
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        raise missing_file(path)
    return path


def _already_imported(file: Path) -> ModuleType | None:
    aside = [module for modules in _set_aside.values() for module in modules.values()]
    for module in [*sys.modules.values(), *aside]:
        location = _file_of(module)
        if location.endswith(file.name) and Path(location).resolve() == file:
            return module
    return None


def _execute(file: Path, root: Path) -> ModuleType:
    *packages, stem = file.relative_to(root).with_suffix("").parts
    if packages and _is_free(packages[0], root / packages[0] / "__init__.py") and "." not in stem:
        module = _import_module(".".join(packages if stem == "__init__" else [*packages, stem]))
        if _is_free(stem, file):
            sys.modules[stem] = module  # its neighbours may import it by its bare name
        return module
    name = stem if _is_free(stem, file) else f"_suite_{hashlib.sha256(os.fsencode(file)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        sys.modules.pop(name, None)
        raise _failure(error, str(file)) from error
    return module


def _is_free(name: str, file: Path) -> bool:
    if name in sys.modules:
        return _file_of(sys.modules[name]) == str(file)
    return "." not in name and name not in sys.stdlib_module_names


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise _failure(error, name) from error


def _failure(error: BaseException, source: str) -> UsageError:
    """Names the deepest line of the user's own code, not of a library that it called."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return LocatedError(f"{_short(error.filename)}:{error.lineno}: {type(error).__name__}: {error.msg}")
    cause = str(error) if isinstance(error, TaximeterError) else f"{type(error).__name__}: {error}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(("<", _OWN_FOLDER))]
    frames = [frame for frame in frames if Path(frame.filename).parent.name != "importlib"]
    if not frames:
        return UsageError(f"cannot import {source}: {cause}")
    own = [frame for frame in frames if not frame.filename.startswith((sys.prefix, sys.base_prefix))]
    frame = own[-1] if own else frames[0]
    return LocatedError(f"{_short(frame.filename)}:{frame.lineno}: {cause}")


def _short(filename: str) -> Path:
    path = Path(filename)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _bring_forward(folder: Path) -> None:
    """Make `import agent` mean this folder's agent.py, even if another suite's was imported under that name."""
    if folder in _set_aside and sys.path[:1] == [str(folder)]:
        return
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    own = _set_aside.setdefault(folder, {})
    here = {entry.name.removesuffix(".py") for entry in folder.glob("*")}
    for name in [name for name in list(sys.modules) if name.partition(".")[0] in here]:
        home = _home(name.partition(".")[0], sys.modules[name])
        if home is not None and home != folder:
            _set_aside[home][name] = sys.modules.pop(name)
    sys.modules.update(own)
    own.clear()


def _home(top_name: str, module: ModuleType) -> Path | None:
    """The folder in use from which the module was imported under that name."""
    file = Path(_file_of(module))
    homes = [part.parent for part in (file, *file.parents) if part.name.removesuffix(".py") == top_name]
    return None if top_name == "taximeter" else next((home for home in homes if home in _set_aside), None)


def _file_of(module: object) -> str:
    # Not getattr(), which makes a lazy module load.
    attributes = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
    return str(attributes.get("__file__") or "")
