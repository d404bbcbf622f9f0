"""Stores exported traces as a run."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from taximeter.errors import UsageError
from taximeter.importers.traces import TraceImport
from taximeter.records import Call, CaseResult, Run, Stop, Trace
from taximeter.redaction import learn_environment
from taximeter.run.lifecycle import open_run
from taximeter.run.options import Options
from taximeter.store.reader import Store
from taximeter.wire.prices import Pricer
from taximeter.wording import counted

_CONVENTIONS = "the GenAI, OpenLLMetry, OpenInference or Vercel conventions, or as a Langfuse generation"


def import_traces(paths: Sequence[Path], options: Options) -> Run:
    """Every file is read before anything is stored, so a bad one leaves no half of a run behind."""
    learn_environment()
    with closing(TraceImport(Pricer(options.prices, options.price_as))) as traces, open_run("import", options) as run:
        traces.read(paths)
        remaining = traces.cases()
        if not (first := list(islice(remaining, 1))) and not traces.other_calls:
            raise UsageError(f"{options.name}: no span is a model call in {_CONVENTIONS}")
        run.start({})
        cases: list[CaseResult] = []
        textless = 0
        try:
            for case in chain(first, remaining):
                textless += sum(map(_lacks_text, case.trials[0].trace))
                cases.append(replace(case, trials=(run.trial_finished(case.trials[0]),)))
        except KeyboardInterrupt:
            run.limits.halt(Stop("interrupted", "interrupted"))
        except UsageError as error:
            run.limits.halt(Stop("usage", str(error)))
        counts = {
            "{} had no model call, and so no case": (traces.empty_traces, "trace"),
            "the request or the reply of {} was not exported": (textless, "call"),
            "{} had been stored before, and `taximeter cost` counts each once": (_repeats(run.record, options), "call"),
        }
        notes = tuple(sentence.format(counted(*count)) for sentence, count in counts.items() if count[0])
        return run.finish(replace(run.record, cases=tuple(cases), other_calls=Trace(traces.other_calls), notes=notes))


def _lacks_text(call: Call) -> bool:
    return "request" in call.gaps or "reply" in call.gaps


def _repeats(run: Run, options: Options) -> int:
    with suppress(UsageError):  # the store has already warned
        return 0 if options.store_mode == "off" else Store.open(options.store_folder).calls_stored_elsewhere(run.id)
    return 0
