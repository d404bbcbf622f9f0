"""The report files that a command was asked for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from taximeter.errors import UsageError, warn
from taximeter.records import Run, Sink
from taximeter.report.files import STDOUT, check_writable

_SOURCE_SUFFIXES = (".yaml", ".yml", ".py", ".csv", ".tsv", ".jsonl")


@dataclass(frozen=True)
class ReportFiles(Sink):
    """A sink, so that an interrupted run is reported too. Bad paths are refused at once."""

    paths: Mapping[str, str]
    """By form: `json`, `junit`, `markdown` or `html`."""
    json_extras: Callable[[Run], Mapping[str, object]] | None = None
    """Gives the members that a command adds to the JSON report."""

    @classmethod
    def asked(cls, *inputs: str | Path | None, **paths: str | None) -> "ReportFiles":
        given = {form: path for form, path in paths.items() if path is not None}
        if len(set(given.values())) < len(given):
            raise UsageError("two reports cannot go to the same place")
        for path in given.values():
            check_output(path, *inputs)
        # Absolute, since an agent may change the working folder.
        return cls(
            {form: path if path == STDOUT else str(Path(path).expanduser().absolute()) for form, path in given.items()}
        )

    @property
    def takes_stdout(self) -> bool:
        return STDOUT in self.paths.values()

    def write(self, run: Run) -> None:
        for form, path in self.paths.items():
            _write(form, run, path, self.json_extras)

    def run_finished(self, run: Run) -> None:
        for form, path in self.paths.items():
            try:
                _write(form, run, path, self.json_extras)
            except UsageError as error:
                warn(f"{error}; `taximeter show {run.id} --{form} FILE` writes it from the store")


def check_output(path: str | Path, *inputs: str | Path | None) -> None:
    """Also refuses to overwrite the user's own work, as `eval --json a.yaml b.yaml` would."""
    check_writable(path)
    target = Path(path).expanduser().resolve()
    is_input = target in [Path(each).resolve() for each in inputs if each is not None]
    if str(path) != STDOUT and target.is_file() and (is_input or target.suffix.lower() in _SOURCE_SUFFIXES):
        raise UsageError(f"the output would overwrite {path}; each such option takes a file of its own, as in out.json")


def otel_sinks(otel: bool, otel_text: bool) -> list[Sink]:
    if not (otel or otel_text):
        return []
    from taximeter.report.otel import OtelSink

    return [OtelSink(include_text=otel_text, warn=warn)]


def _write(form: str, run: Run, path: str, json_extras: Callable[[Run], Mapping[str, object]] | None) -> None:
    if form == "json":
        from taximeter.report.json_report import write_json

        write_json(run, path, json_extras(run) if json_extras else None)
    elif form == "junit":
        from taximeter.report.junit import write_junit

        write_junit(run, path)
    elif form == "markdown":
        from taximeter.report.markdown import write_markdown

        write_markdown(run, path)
    else:
        from taximeter.report.html.page import write_html

        write_html(run, path)
