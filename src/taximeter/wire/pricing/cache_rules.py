"""How each model caches a prompt, from the providers' guides as they stood in December 2026.

Providers change these rules several times a year, so reported usage always overrules what they predict.
"""

import re
import time
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

Section = Literal["tools", "system", "messages"]


@dataclass(frozen=True, slots=True)
class CacheRules:
    """One model's prompt cache."""

    style: Literal["opt_in", "breakpoints", "automatic"]
    """`opt_in` caches only at a request's breakpoints, `breakpoints` adds one at its end, `automatic` needs none."""
    minimum: int
    """The shortest prefix that is cached, in tokens."""
    lifetime: int
    """For how many idle seconds an entry can be counted on, unless the request asks for another lifetime."""
    longer: str | None = None
    """The longer lifetime that a request may ask for, as the API spells it."""
    step: int = 1
    """A read is rounded down to a multiple of this."""
    settings: tuple[tuple[str, Section], ...] = ()
    """The settings that are part of the prefix, by dotted path, each with the first section that a change loses."""
    drops_thinking: bool = False
    """A new user turn removes earlier thinking from the prompt, and so changes the prefix."""
    skips_instructions: bool = False
    """The Responses API's top-level `instructions` are never cached."""


# OpenAI's `24h` is an upper limit. Half an hour is what its guide expects.
LIFETIMES = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200, "in_memory": 300, "in-memory": 300, "24h": 1800}
LOOK_BACK = 20
"""How many positions a breakpoint searches for an earlier entry, itself included."""

_ANTHROPIC = CacheRules(
    "opt_in",
    4096,
    LIFETIMES["5m"],
    longer="1h",
    settings=(
        ("speed", "system"),
        *((name, "messages") for name in ("tool_choice", "thinking", "output_config.effort", "reasoning_effort")),
    ),
)
_OPENAI_SETTINGS: tuple[tuple[str, Section], ...] = tuple(
    (name, "tools")
    for name in (
        *("parallel_tool_calls", "text.format", "response_format", "reasoning.effort", "reasoning_effort"),
        *("text.verbosity", "verbosity", "prompt_cache_key", "service_tier"),
    )
)
_GPT = CacheRules("automatic", 1024, LIFETIMES["24h"], longer="24h", step=128, settings=_OPENAI_SETTINGS)
_GPT_5_6 = CacheRules("breakpoints", 1024, LIFETIMES["30m"], longer="12h", settings=_OPENAI_SETTINGS)
# Google states no lifetime, so only calls that are close together are counted on.
_GEMINI = CacheRules("automatic", 4096, 300)

# Each family's minimum from a version on, newest first.
_CLAUDE_MINIMUMS = {
    "opus": ((5.0, 512), (4.8, 1024), (4.7, 2048), (4.5, 4096), (0.0, 1024)),
    "sonnet": ((5.5, 512), (0.0, 1024)),
    "haiku": ((5.5, 512), (4.5, 4096), (0.0, 2048)),
    "fable": ((0.0, 512),),
    "mythos": ((5.0, 512), (0.0, 2048)),
}
_CLAUDE_KEEPS_THINKING_FROM = {"opus": 4.5, "sonnet": 4.6, "fable": 0.0, "mythos": 0.0}
# The model, the day from which Google's guide gave the minimum, and the minimum. Newest first.
_GEMINI_MINIMUMS = (
    ("2.5-flash", "2026-10-13", 2048),
    ("2.5-pro", "2026-10-13", 2048),
    ("2.5-flash", "", 1024),
    ("3-flash", "", 1024),
)

_CLAUDE_FAMILY = re.compile("|".join(_CLAUDE_MINIMUMS))
_VERSION = re.compile(r"-(\d)(?:[-.](\d))?(?!\d)")
_OPENAI_NAME = re.compile(r"(?:^|[/:.])(?:(?:chat)?gpt-(?=\d)|o\d(?:-|$)|codex-)")


def cache_rules(model: str, at: float) -> CacheRules | None:
    """The rules on the day of a call, under any host's spelling of the name. None for a model that is not known."""
    return _rules(model.lower(), int(at // 86_400))


def cacheable(model: str, at: float, read: int, written: int) -> tuple[int, int]:
    """The cache reads and writes that `model` would have had, given those that another model reported."""
    rules = cache_rules(model, at)
    if rules is None or read >= rules.minimum:
        return read, written
    return (0, read + written) if written and read + written >= rules.minimum else (0, 0)


@lru_cache(maxsize=1024)
def _rules(name: str, day: int) -> CacheRules | None:
    if "claude" in name:
        return _claude(name[name.index("claude") :])
    if "gemini-" in name and _version(name[name.index("gemini-") :]) >= 2.5:
        today = time.strftime("%Y-%m-%d", time.gmtime(max(day, 0) * 86_400))
        listed = (least for model, since, least in _GEMINI_MINIMUMS if f"gemini-{model}" in name and today >= since)
        return replace(_GEMINI, minimum=next(listed, _GEMINI.minimum))
    if found := _OPENAI_NAME.search(name):
        version = _version(name[found.start() :])
        if re.search(r"gpt-(?:3|4(?:-|$))", name):
            return None
        if version >= 5.6:
            return replace(_GPT_5_6, skips_instructions=version >= 6.2)
        return replace(_GPT, step=2048) if version == 5.5 else _GPT
    return None


def _claude(name: str) -> CacheRules:
    family, version = _CLAUDE_FAMILY.search(name), _version(name)
    if family is None:
        return _ANTHROPIC
    minimum = next(least for since, least in _CLAUDE_MINIMUMS[family[0]] if version >= since)
    keeps_thinking = version >= _CLAUDE_KEEPS_THINKING_FROM.get(family[0], float("inf"))
    return replace(_ANTHROPIC, minimum=minimum, drops_thinking=not keeps_thinking)


def _version(name: str) -> float:
    found = _VERSION.search(name)
    return float(f"{found[1]}.{found[2] or 0}") if found else 0.0
