"""The arguments and options that several commands share, so that they agree."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from taximeter.errors import UsageError

RUN_HELP = "A run's id, the start of one, or `last`."

Suite = Annotated[Path, Argument(metavar="SUITE", help="A suite file: YAML, JSON or Python.")]
Suites = Annotated[list[Path], Argument(metavar="SUITE...", help="Suite files: YAML, JSON or Python.")]
Run = Annotated[str | None, Argument(metavar="[RUN]", help=f"{RUN_HELP} Default: last.")]
Model = Annotated[
    str | None,
    Option(
        "--model",
        metavar="MODEL",
        help="anthropic:, openai:, gemini:, bedrock: or ollama: and a name; local or local:FILE.gguf.",
    ),
]
Keyword = Annotated[
    list[str] | None, Option("-k", metavar="TEXT", help="Only the cases whose name contains this. Repeatable.")
]
Tags = Annotated[list[str] | None, Option("--tag", metavar="TAG", help="Only the cases with this tag. Repeatable.")]
Concurrency = Annotated[
    int | None,
    Option(
        "-j",
        "--concurrency",
        metavar="N",
        help="Trials at once. Default: 8; 1 with setup, teardown or local.",
    ),
]
MinPassRate = Annotated[
    str | None,
    Option("--min-pass-rate", metavar="RATE", help="The share of its trials that each case must pass: 0.8 or 80%."),
]
Budget = Annotated[str | None, Option("--budget", metavar="DOLLARS", help="Stop spending at this total.")]
Record = Annotated[Path | None, Option("--record", metavar="DIR", help="Record cassettes, buying only what changed.")]
Rerecord = Annotated[bool, Option("--rerecord", help="With --record: buy every call again.")]
Replay = Annotated[Path | None, Option("--replay", metavar="DIR", help="Answer from cassettes, and send nothing.")]
ReplayIgnore = Annotated[
    list[str] | None,
    Option("--replay-ignore", metavar="REGEX", help="Text in a request that may differ between runs. Repeatable."),
]
Resume = Annotated[bool, Option("--resume", help="Carry on with the last run of this suite.")]
Prices = Annotated[
    list[str] | None,
    Option("--price", metavar="MODEL=IN,OUT", help="A model's dollars per million tokens. Repeatable."),
]
PriceAs = Annotated[str | None, Option("--price-as", metavar="MODEL", help="Price every call as this model's.")]
NoStreamUsage = Annotated[bool, Option("--no-stream-usage", help="Never ask a Chat stream for its usage.")]
SignBedrock = Annotated[
    bool, Option("--sign-bedrock", help="Meter a program's Bedrock calls, by signing them again with your credentials.")
]
Store = Annotated[
    str | None, Option("--store", metavar="MODE", help="What the run store keeps: full (default), no-text or off.")
]
Verbose = Annotated[bool, Option("-v", "--verbose", help="Show every call of every case.")]
Json = Annotated[str | None, Option("--json", metavar="FILE", help="Write JSON; - is stdout.")]
Junit = Annotated[str | None, Option("--junit", metavar="FILE", help="Write JUnit XML.")]
Markdown = Annotated[str | None, Option("--markdown", metavar="FILE", help="Write a pull-request summary.")]
Html = Annotated[str | None, Option("--html", metavar="FILE", help="Write the viewer, as one page.")]
Otel = Annotated[bool, Option("--otel", help="Export over OTLP, as the OTEL_* variables say.")]
OtelText = Annotated[bool, Option("--otel-text", help="Export over OTLP, message text included.")]


def parsed_prices(flags: list[str] | None) -> dict[str, dict[str, object]]:
    prices: dict[str, dict[str, object]] = {}
    for flag in flags or ():
        model, _, rates = flag.rpartition("=")
        if not model or rates.count(",") != 1:
            raise UsageError(
                f"--price {flag}: expected MODEL=INPUT,OUTPUT in dollars per million, such as my-model=1,5"
            )
        prices[model] = dict(zip(("input", "output"), rates.split(","), strict=True))
    return prices


def parsed_rate(text: str | None) -> float | None:
    return None if text is None else _number(text, "--min-pass-rate", "0.8 or 80%") / (100 if "%" in text else 1)


def parsed_percent(text: str | None) -> float | None:
    """Reads `--max-cost-rise` as a fraction: 20% and 20 both give 0.2."""
    if text is None:
        return None
    percent = _number(text, "--max-cost-rise", "20%")
    if 0 < percent < 1 and "%" not in text:
        raise UsageError(f"--max-cost-rise is in percent: write {percent * 100:g}%, or {percent:g}% if you meant that")
    return percent / 100


def parsed_margin(text: str | None) -> float | None:
    """Reads `--margin` as a fraction: 5%, 5 and 0.05 all give 0.05."""
    if text is None:
        return None
    number = _number(text, "--margin", "5%")
    if not 0 <= number < 100:
        raise UsageError(f"--margin must be from 0 to 100 points, such as 5%, not {text!r}")
    if "%" not in text and 0.25 < number <= 1:
        raise UsageError(f"--margin {text} can be read two ways; write {number:g}% or {number * 100:g}%")
    return number if "%" not in text and number < 1 else number / 100


def _number(text: str, flag: str, example: str) -> float:
    try:
        return float(text.strip().removesuffix("%"))
    except ValueError:
        raise UsageError(f"{flag} must be a number, such as {example}, not {text!r}") from None
