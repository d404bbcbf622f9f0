"""Picks a stored run up where it stopped."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from taximeter.errors import UsageError
from taximeter.records import Call, Run, Trial
from taximeter.store.resuming import Unfinished, find_resumable
from taximeter.wording import counted


@dataclass(frozen=True, slots=True)
class Resumed:
    run: Run
    trials: list[Trial]
    """Those that still count."""
    other_calls: list[Call]
    stored: Unfinished


def resume(run: Run, fingerprints: Mapping[str, str], store: Path) -> Resumed:
    stored = find_resumable(store, run.suite, run.kind, run.variant)
    if stored is None:
        raise UsageError(f"there is no stored run of {run.suite} to resume; run it without --resume")
    changed = [name for name, old in stored.fingerprints.items() if fingerprints.get(name, old) != old]
    removed = [name for name in stored.fingerprints if name not in fingerprints]
    added = [name for name in fingerprints if name not in stored.fingerprints]
    stale = {*changed, *removed}
    kept = [trial for trial in stored.trials if trial.case not in stale]
    other_calls = [*stored.other_calls, *(c for trial in stored.trials if trial.case in stale for c in trial.trace)]
    notes = [f"resumed run {stored.run.id}: {counted(len(kept), 'finished trial')} kept"]
    for names, what in (
        (changed, "changed since (the case, its agent or the model), so run again"),
        (removed, "no longer in the suite, but still in the bill"),
        (added, "new since"),
    ):
        if names:
            shown = ", ".join(map(repr, names[:3])) + (", ..." if len(names) > 3 else "")
            notes.append(f"{counted(len(names), 'case')} {what}: {shown}")
    return Resumed(replace(stored.run, notes=tuple(notes)), kept, other_calls, stored)
