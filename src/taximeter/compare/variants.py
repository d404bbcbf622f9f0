"""Runs suites once for each model or setting, with the variants' trials taking turns under one cap."""

import asyncio
import csv
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from decimal import localcontext
from itertools import product
from os import PathLike
from pathlib import Path

from taximeter.compare.figures import KINDS_WITH_A_PASS_RATE
from taximeter.concurrency import run_blocking
from taximeter.errors import UsageError
from taximeter.evals.suite import Suite
from taximeter.records import Run, Sink
from taximeter.records.run import new_run_id
from taximeter.redaction import holds_secret, redact
from taximeter.run.evaluating import gate_for
from taximeter.run.lifecycle import OpenRun, open_run
from taximeter.run.options import Options
from taximeter.run.plan import Plan
from taximeter.run.rounds import LocalExecutor, run_cases
from taximeter.run.scheduler import Scheduler
from taximeter.store.reader import Store

_MOST_VARIANTS = 32


@dataclass(frozen=True, slots=True)
class Variant:
    name: str
    model: str | None
    parameters: Mapping[str, str]


def variants_of(models: Sequence[str], settings: Sequence[str]) -> list[Variant]:
    """Every combination of the `--model` and `--set` flags. A name leaves out what all of them share."""
    values: dict[str, list[str]] = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not (equals and text and (name := name.strip()).isidentifier()):
            raise UsageError(f"--set {setting}: expected NAME=VALUE,VALUE, such as prompt=short.md,long.md")
        try:
            values.setdefault(name, []).extend(next(csv.reader([text], skipinitialspace=True, strict=True)))
        except csv.Error:
            raise UsageError(f'--set {name}: put a value that holds a comma or a line break in "quotes"') from None
    values = {"model": [*models, *values.pop("model", ())], **values}
    axes = {name: each for name, each in values.items() if each}
    for name, each in axes.items():
        if twice := next((value for value in each if each.count(value) > 1), None):
            raise UsageError(f"the {name} {twice!r} is given twice")
    variants: list[Variant] = []
    for chosen in (dict(zip(axes, each, strict=True)) for each in product(*axes.values())):
        if len(variants) == _MOST_VARIANTS:
            raise UsageError(f"that makes more than the limit of {_MOST_VARIANTS} variants")
        words = [
            value if name == "model" else f"{name}={value}" for name, value in chosen.items() if len(axes[name]) > 1
        ]
        label = " ".join(words)
        if holds_secret(label):  # Without their keys, two variants may read the same.
            label = f"{redact(label)} #{len(variants) + 1}"
        variants.append(Variant(label, chosen.pop("model", None), chosen))
    if len(variants) < 2:
        raise UsageError("compare needs two variants or more: --model A --model B, or --set NAME=X,Y")
    return variants


def run_variants(
    variants: Sequence[Variant], load_suites: Callable[[], Sequence[Suite]], options: Options, sinks: Sequence[Sink]
) -> list[Run]:
    """Each variant is a run of its own. After Ctrl-C, they are returned as far as they came."""
    limits, group = options.limits(), new_run_id()
    # An agent may lower the precision of `decimal`, which must be back as it was when the figures are worked out.
    with localcontext(), ExitStack() as stack:
        runs = [
            stack.enter_context(open_run("eval", _options_of(each, options, group), sinks, limits)) for each in variants
        ]
        suites = load_suites()
        plans = [run.plan(suites) for run in runs]
        try:
            run_blocking(_run_together(runs, plans, Scheduler(limits, min(plan.concurrency for plan in plans))))
        except KeyboardInterrupt:
            if not all(run.record.stop for run in runs):
                raise
    return [run.record for run in runs]


def stored_variants(refs: Sequence[str]) -> tuple[list[Run], list[Mapping[str, str]]]:
    """The runs and their fingerprints. One run of a comparison stands for all of its variants."""
    store = Store.open()
    runs = [store.load(ref) for ref in refs]
    if len(runs) == 1 and runs[0].group:
        group = sorted(store.runs(_MOST_VARIANTS, group=runs[0].group), key=lambda run: run.started_at)
        runs = [store.load(run.id) for run in group]
    if len({run.id for run in runs}) < max(len(runs), 2):
        raise UsageError("compare needs two different runs or more, or a suite; `taximeter runs` lists the runs")
    for run in runs:
        if run.kind not in KINDS_WITH_A_PASS_RATE:
            raise UsageError(f"run {run.id} is of the kind {run.kind}, which has no pass rate to compare")
    return runs, [store.fingerprints(run.id) for run in runs]


class _LastToClose(LocalExecutor):
    """The run that was opened last gets every variant's calls with no owner, so it must outlast the others."""

    def __init__(self, run: OpenRun, plan: Plan, others: Sequence[asyncio.Task[Run]]) -> None:
        super().__init__(run, plan)
        self._others = others

    async def close(self) -> None:
        await super().close()
        await asyncio.wait(self._others)


async def _run_together(runs: Sequence[OpenRun], plans: Sequence[Plan], scheduler: Scheduler) -> None:
    gates = [gate_for(plan.cases, run.options, run.ignore) for run, plan in zip(runs, plans, strict=True)]
    for run, plan in zip(runs, plans, strict=True):
        await run.prepare(plan)
    try:
        async with asyncio.TaskGroup() as tasks:
            started: list[asyncio.Task[Run]] = []
            for run, plan, gate in zip(runs, plans, gates, strict=True):
                executor = _LastToClose(run, plan, tuple(started)) if run is runs[-1] else None
                started.append(tasks.create_task(run_cases(run, plan, gate, executor, scheduler)))
    except* UsageError as errors:
        raise errors.exceptions[0] from None


def _options_of(variant: Variant, options: Options, group: str) -> Options:
    return replace(
        options,
        model=variant.model,
        parameters=variant.parameters,
        variant=variant.name,
        group=group,
        record=_own_folder(options.record, variant),
        replay=_own_folder(options.replay, variant),
    )


def _own_folder(cassettes: str | PathLike[str] | None, variant: Variant) -> Path | None:
    """Variants send different requests for the same case, so each has a folder of cassettes."""
    slug = re.sub(r"[^a-z0-9]+", "-", variant.name.lower())[:60].strip("-")
    digest = hashlib.sha256(variant.name.encode(errors="replace")).hexdigest()[:6]
    return None if cassettes is None else Path(cassettes, f"{slug}-{digest}")
