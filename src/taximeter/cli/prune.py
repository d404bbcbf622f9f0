"""`taximeter prune`."""

import math
import time
from typing import Annotated

import typer

_DAY = 24 * 60 * 60


def command(
    keep: Annotated[int | None, typer.Option("--keep", min=0, metavar="N", help="Keep the newest N runs.")] = None,
    older_than: Annotated[
        float | None,
        typer.Option("--older-than", min=0, metavar="DAYS", help="Keep the runs of the last DAYS days."),
    ] = None,
) -> None:
    """Delete old runs and free their disk space.

    With both options, a run that either would keep is kept. So is one that is still running.
    """
    from taximeter.errors import UsageError
    from taximeter.store.pruning import prune
    from taximeter.store.reader import Store
    from taximeter.wording import counted

    if keep is None and older_than is None:
        raise UsageError("say what to keep: --keep N, --older-than DAYS, or both")
    if older_than is not None and math.isnan(older_than):
        raise UsageError("--older-than needs a number of days")
    started_before = math.inf if older_than is None else time.time() - older_than * _DAY
    pruned = prune(Store.open(), keep=keep or 0, started_before=started_before)
    running = f" ({pruned.running} still running)" if pruned.running else ""
    print(
        f"removed {counted(pruned.removed, 'run')}, kept {pruned.kept:,}{running}, "
        f"freed {pruned.bytes_freed / 1e6:,.1f} MB"
    )
