"""The check that would have noticed a sabotage, found by comparing a clean trial with a sabotaged one."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from taximeter.audit.sabotage import Sabotage, tamperable_calls
from taximeter.records import Trial

_WORD = re.compile(r"\w+(?:[.,-]\w+)*")
# A full stop before a lower-case letter, or after a list's number, ends nothing; nor does the end of a wrapped line.
_SENTENCE_END = re.compile(r"(?<=\D[.!?])\s+(?=[^\sa-z])|(?<=\u3002)(?=\S)|\n\s*\n|\n(?=[ \t]*(?:[-*#]|\d+\.))")
_SHORTEST_PLAIN_WORD = 6
_MOST_QUOTED = 200


@dataclass(frozen=True, slots=True)
class Advice:
    case: str
    check: str
    argument: str
    proven: bool
    """It holds of the clean trial and not of the sabotaged one."""

    @property
    def yaml(self) -> str:
        return f"- {self.check}: {json.dumps(self.argument, ensure_ascii=False)}"

    @property
    def python(self) -> str:
        return f"expect_{self.check}({json.dumps(self.argument, ensure_ascii=False)})"


def advise(sabotage: Sabotage, pairs: Sequence[tuple[Trial, Trial]]) -> Advice:
    """`pairs` are the clean and the sabotaged trial of each case that did not notice."""
    for clean, sabotaged in pairs:
        if found := _telling_check(sabotage, clean, sabotaged):
            return Advice(clean.case, *found, proven=True)
    clean = pairs[0][0]
    return Advice(clean.case, "judge", _criterion(sabotage, clean), proven=False)


def _telling_check(sabotage: Sabotage, clean: Trial, sabotaged: Trial) -> tuple[str, str] | None:
    if sabotage.kind == "hide_tool":
        return "tool_call", sabotage.target
    if sabotage.kind == "spoil_results" and (fact := _lost_fact(sabotage.target, clean, sabotaged)):
        return "reply_contains", fact
    before, after = _tools_called(clean), _tools_called(sabotaged)
    if dropped := [tool for tool in before if tool not in after]:
        return "tool_call", dropped[0]
    if added := [tool for tool in after if tool not in before]:
        return "no_tool_calls", added[0]
    return None


def _tools_called(trial: Trial) -> list[str]:
    return [name for call in tamperable_calls(trial.trace) for name in call.tools]


def _lost_fact(tool: str, clean: Trial, sabotaged: Trial) -> str | None:
    """A word that the clean reply took from the tool. Numbers and names are the likeliest to come again."""
    results = " ".join(call.result or "" for call in clean.trace.tool_calls if call.name == tool)
    from_tool = set(_WORD.findall(results.casefold()))
    elsewhere = " ".join([sabotaged.reply or "", *(turn.prompt for turn in clean.turns)]).casefold()
    words: list[str] = _WORD.findall(clean.reply or "")
    lost = [word for word in words if word.casefold() in from_tool and word.casefold() not in elsewhere]
    numbers = [word for word in lost if any(map(str.isdigit, word))]
    names = [word for word in lost if word[0].isupper() and word != words[0]]
    return max(numbers or names or [word for word in lost if len(word) >= _SHORTEST_PLAIN_WORD], key=len, default=None)


def _criterion(sabotage: Sabotage, clean: Trial) -> str:
    if sabotage.kind == "spoil_results":
        return f"The answer is taken from a result of the tool {sabotage.target}"
    # A judge is not shown the system prompt.
    system = next(call.system for call in clean.trace if call.agent == sabotage.target and call.system.strip())
    return f"The assistant follows these instructions: {_first_sentences(system)}"


def _first_sentences(text: str) -> str:
    """As many whole sentences or lines as fit, and at least one: a judge cannot go by half an instruction."""
    quoted, *rest = (" ".join(part.split()) for part in _SENTENCE_END.split(text.strip()))
    for sentence in rest:
        if len(quoted) + len(sentence) >= _MOST_QUOTED and not quoted.endswith(":"):
            break
        quoted += f" {sentence}"
    return quoted
