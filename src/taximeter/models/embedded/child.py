"""The program that runs llama.cpp: one line of settings in, one line with its address out.

It ends when its stdin closes, which the system sees to however the parent dies.
It is run by path and imports nothing of taximeter.
"""

import json
import os
import sys
import threading
from typing import Any

PROMPT_CACHE_MIB = 1024
WARNINGS_AND_ERRORS = 2


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_leave_with_parent).start()
    # From here on, whatever llama.cpp prints goes to the log.
    to_parent = os.dup(1)
    os.dup2(2, 1)
    try:
        import xllamacpp

        server = xllamacpp.Server(_parameters(xllamacpp.CommonParams(), settings))
    except Exception as error:
        os.write(2, f"{error}\n".encode(errors="replace"))
        os._exit(1)
    os.write(to_parent, f"{server.listening_address}\n".encode())
    threading.Event().wait()


def _parameters(parameters: Any, settings: dict[str, Any]) -> Any:
    parameters.model.path = settings["gguf"]
    # Without an alias, answers would name the model by its path on this machine.
    parameters.model_alias = {settings["name"]}
    parameters.chat_template = settings["template"] or ""
    parameters.n_ctx = settings["context_tokens"]
    parameters.hostnames = ["127.0.0.1"]
    parameters.port = 0
    parameters.api_keys = [settings["api_key"]]
    parameters.ui = False
    parameters.endpoint_slots = False
    parameters.verbosity = WARNINGS_AND_ERRORS
    # Reading the prompt is most of the work on a CPU. Requests that take turns in one slot read a shared
    # prefix once, and the prompt cache keeps an agent's while its subagent has the slot.
    parameters.n_parallel = 1
    parameters.cache_ram_mib = PROMPT_CACHE_MIB
    return parameters


def _leave_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
