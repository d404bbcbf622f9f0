"""An agent loop with a switch for each way of wasting money, metered against the fake provider's cache."""

import json
from dataclasses import dataclass, replace
from itertools import count

import httpx
from support.provider import Reply
from support.provider_caching import PromptCache

import taximeter
from taximeter.records import CaseResult, Run, Trace, Trial, TurnLog
from taximeter.store.writer import StoreSink

POLICY = "".join(f"Rule {number}: answer politely, and check the order before any refund.\n" for number in range(130))


@dataclass(frozen=True)
class Spender:
    """By default it is well built: nothing changes, and the system prompt and the last block are breakpoints."""

    model: str = "claude-sonnet-4-5"
    system: str = POLICY
    """`{call}` and `{case}` become the numbers of the call and of the conversation."""
    marks: tuple = ("system", "end")
    ttl: str = "5m"
    cases: int = 2
    lookups: int = 3
    result_chars: int = 1200
    fat_chars: int = 0
    retries: int = 0
    pause: int = 0
    """Seconds between calls."""
    spare_tools: int = 0
    shuffle_tools: bool = False
    opening: str = "Where is order {case}?"
    example: str = ""
    reminder: str = ""
    """Sent after the history, and not kept in it."""
    window: int = 0
    settings: tuple = ({},)
    """Taken in turn."""
    misses: tuple = ()
    """The calls before which the provider forgets its cache."""

    def run(self, provider, **meter):
        provider.cache, provider.keys = PromptCache(), None
        numbers, cases = count(), []
        with httpx.Client(base_url=provider.url, verify=False, trust_env=False) as client:
            for case in range(self.cases):
                with taximeter.meter(**meter) as trace:
                    made = list(self._converse(provider, client, case, numbers))
                calls = [replace(c, started_at=c.started_at + n * self.pause) for c, n in zip(trace, made, strict=True)]
                trial = Trial(case=f"case {case}", verdict="pass", turns=(TurnLog("ask", "done"),), trace=Trace(calls))
                cases.append(CaseResult(name=trial.case, verdict="pass", trials=(trial,)))
        return Run(suite="suite.yaml", verdict="pass", cases=tuple(cases))

    def _converse(self, provider, client, case, numbers):
        steps = [("read_manual", {}, "x" * self.fat_chars)] * bool(self.fat_chars)
        steps += [("track", {"order": case}, "Error: 503 Service Unavailable")] * self.retries
        steps += [("lookup", {"page": n}, f"{case}.{n} ".ljust(self.result_chars, "r")) for n in range(self.lookups)]
        done = []
        for step in [*steps, None]:
            number = next(numbers)
            if number in self.misses:
                provider.cache.clear()
            provider.script(Reply(tools=[step[:2]]) if step else Reply("Yes."))
            claude = self.model.startswith("claude")
            body = (self._messages if claude else self._chat)(case, number, done[-self.window :])
            body |= {"model": self.model, **self.settings[number % len(self.settings)]}
            answer = client.post("/v1/messages" if claude else "/v1/chat/completions", json=body).json()
            if step:
                asked = answer["content"][-1] if claude else answer["choices"][0]["message"]["tool_calls"][0]
                done.append((asked["id"], *step))
            provider.cache.advance(self.pause)
            yield number

    def _tools(self, number):
        names = ["lookup", "track", "read_manual", *(f"spare_{n}" for n in range(self.spare_tools))]
        turn = number % len(names) if self.shuffle_tools else 0
        described = {name: "Seldom needed. " * 40 if "spare" in name else "Finds things." for name in names}
        return [{"name": name, "description": described[name]} for name in names[turn:] + names[:turn]]

    def _messages(self, case, number, done):
        def blocks(text):
            return [{"type": "text", "text": part} for part in text.format(call=number, case=case).split("|")]

        messages = [{"role": "user", "content": blocks(self.opening)}]
        if self.example:
            messages[:0] = [
                {"role": "user", "content": blocks(self.example)},
                {"role": "assistant", "content": blocks("Yes.")},
            ]
        for call_id, name, arguments, result in done:
            asked = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
            answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
            messages += [{"role": "assistant", "content": [asked]}, {"role": "user", "content": [answer]}]
        if self.reminder:
            messages.append({"role": "user", "content": blocks(self.reminder)})
        system = blocks(self.system)
        places = {"system": system[0], "opening": messages[0]["content"][0], "end": messages[-1]["content"][-1]}
        places["example"] = messages[min(1, len(messages) - 1)]["content"][-1]
        for mark in self.marks:
            places[mark]["cache_control"] = {"type": "ephemeral", "ttl": self.ttl}
        tools = [tool | {"input_schema": {"type": "object"}} for tool in self._tools(number)]
        return {"max_tokens": 500, "system": system, "tools": tools, "messages": messages}

    def _chat(self, case, number, done):
        texts = {"system": self.system, "user": self.opening}
        messages = [{"role": role, "content": text.format(call=number, case=case)} for role, text in texts.items()]
        if "developer" in self.marks:
            part = {"type": "text", "text": messages[0]["content"], "prompt_cache_breakpoint": {"mode": "explicit"}}
            messages[0]["content"] = [part]
        for call_id, name, arguments, result in done:
            asked = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            messages.append({"role": "assistant", "tool_calls": [asked]})
            messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
        tools = [{"type": "function", "function": tool} for tool in self._tools(number)]
        return {"tools": tools, "messages": messages, "reasoning_effort": "none"}


def stored(run, keep_text=True):
    """Puts the run in the store, and returns its id."""

    def fail(message):
        raise AssertionError(message)

    sink = StoreSink(keep_text=keep_text, warn=fail)
    sink.run_started(run, dict.fromkeys((case.name for case in run.cases), "same"))
    for case in run.cases:
        for trial in case.trials:
            sink.trial_finished(trial)
        sink.case_finished(case)
    sink.run_finished(run)
    return run.id
