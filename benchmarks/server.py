"""The tests' fake provider in a process of its own. It prints its URL, and also plays the model of the long trial."""

import re
import sys
import threading

from support.provider import FakeProvider, Reply, assistant

_LONG_TRIAL = re.compile(r"Read (\d+) pages about (.+)\.")


def respond(seen):
    messages = seen.body["messages"]
    if not (asked := isinstance(messages[0]["content"], str) and _LONG_TRIAL.fullmatch(messages[0]["content"])):
        return assistant(seen)
    if (page := len(messages) // 2) == int(asked[1]):
        return Reply(f"I have read {page} pages.")
    return Reply("I will read on.", tools=[(seen.tools[page % len(seen.tools)], {"query": asked[2], "page": page})])


if __name__ == "__main__":
    with FakeProvider(float(sys.argv[1]), keep_requests=False) as provider:
        provider.keys, provider.respond = None, respond
        print(provider.url, flush=True)
        threading.Event().wait()
