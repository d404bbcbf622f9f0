"""The settings of a run, the same from Python and from the command line."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Literal, TypedDict

from taximeter.errors import UsageError, did_you_mean, warn
from taximeter.metering.budget import Budget
from taximeter.metering.limits import RunLimits
from taximeter.models.protocol import Model
from taximeter.records import Sink
from taximeter.records.cost import parse_dollars
from taximeter.store.database import store_directory
from taximeter.store.writer import StoreSink
from taximeter.wire.prices import Pricer

StoreMode = Literal["full", "no-text", "off"]


class Keywords(TypedDict, total=False):
    """What `evaluate` and `run_evals` accept. Each is the flag of the same name, and `concurrency` is `-j`."""

    name: str
    model: str | Model | None
    concurrency: int | None
    trials: int | None
    min_pass_rate: float | None
    baseline: str | PathLike[str] | None
    max_cost_rise: float | None
    budget: Decimal | float | str | None
    record: str | PathLike[str] | None
    rerecord: bool
    replay: str | PathLike[str] | None
    replay_ignore: Sequence[str]
    resume: bool
    prices: Mapping[str, Mapping[str, object]]
    price_as: str | None
    stream_usage: bool
    sign_bedrock: bool
    store: StoreMode | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """The settings of one run, checked against each other. They do not change while it runs."""

    name: str = ""
    """What the run is stored under, and found by when it is resumed."""
    model: str | Model | None = None
    concurrency: int | None = None
    trials: int | None = None
    min_pass_rate: float | None = None
    baseline: str | PathLike[str] | None = None
    max_cost_rise: float | None = None
    """A share, like `min_pass_rate`: 0.2 is 20%."""
    budget: Decimal | float | str | None = None
    record: str | PathLike[str] | None = None
    rerecord: bool = False
    replay: str | PathLike[str] | None = None
    replay_ignore: Sequence[str] = ()
    resume: bool = False
    prices: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    price_as: str | None = None
    stream_usage: bool = True
    sign_bedrock: bool = False
    store: str | None = None
    """A `StoreMode`. By default TAXIMETER_STORE, or `full`."""
    variant: str | None = None
    group: str | None = None
    """`compare` gives each of its runs a variant's name, and all of them one group."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """A variant's values from `--set`, for a factory's parameters or a command's placeholders."""
    home: Path = field(default_factory=Path.cwd)
    """Where the run was started, since importing an agent may change the working folder."""

    def __post_init__(self) -> None:
        cassettes = self.record is not None or self.replay is not None
        conflicts = {
            "-j must be at least 1": self.concurrency is not None and self.concurrency < 1,
            "--record and --replay exclude each other; --record alone reuses what is there": self.record
            and self.replay,
            "--rerecord needs --record DIR": self.rerecord and not self.record,
            "--baseline needs fresh trials, so it cannot go with --record or --replay": self.baseline and cassettes,
            "--max-cost-rise needs --baseline FILE": self.max_cost_rise is not None and not self.baseline,
            "max_cost_rise is at most 9, or 900%: for 20%, pass 0.2 from Python": (self.max_cost_rise or 0) > 9,
            "--resume needs the store, which is off": self.resume and self.store_mode == "off",
            f"--store must be full, no-text or off, not {self.store_mode!r}": self.store_mode
            not in ("full", "no-text", "off"),
        }
        for message, applies in conflicts.items():
            if applies:
                raise UsageError(message)

    @classmethod
    def of(cls, keywords: Keywords) -> "Options":
        for name in keywords:
            if name not in Keywords.__annotations__:
                raise UsageError(f"unknown option {name!r}{did_you_mean(name, Keywords.__annotations__)}")
        return cls(**keywords)

    @property
    def keeps_text(self) -> bool:
        return self.store_mode == "full"

    @property
    def store_mode(self) -> str:
        return self.store or os.environ.get("TAXIMETER_STORE") or "full"

    @property
    def store_folder(self) -> Path:
        return store_directory(home=self.home)

    @property
    def baseline_file(self) -> Path:
        """As it was typed, for messages, while that still names it."""
        return Path(self.baseline or "") if Path.cwd() == self.home else self.home / (self.baseline or "")

    def store_sinks(self) -> list[Sink]:
        return [] if self.store_mode == "off" else [StoreSink(self.store_folder, keep_text=self.keeps_text, warn=warn)]

    @property
    def budget_dollars(self) -> Decimal | None:
        if self.budget is not None and parse_dollars(self.budget) is None:
            raise UsageError(f"--budget must be a number of dollars, such as 0.50, not {self.budget!r}")
        return parse_dollars(self.budget)

    def limits(self, *, handles_errors: bool = True, budget: Budget | None = None) -> RunLimits:
        """New limits for a run with these options. A `budget` that is given takes the place of the options' own."""
        if budget is None and (dollars := self.budget_dollars) is not None:
            budget = Budget(dollars)
        # A `price_as` may name rates that only a suite gives, so it waits for the suites.
        pricer = Pricer(self.prices)
        return RunLimits(
            pricer=pricer,
            budget=budget,
            stream_usage=self.stream_usage,
            handles_errors=handles_errors,
            sign_bedrock=self.sign_bedrock,
        )


def compiled(patterns: Sequence[str]) -> list[re.Pattern[str]]:
    try:
        return [re.compile(pattern) for pattern in ([patterns] if isinstance(patterns, str) else patterns)]
    except re.error as error:
        raise UsageError(f"replay_ignore: {error.pattern!r} is not a regular expression: {error.msg}") from None
