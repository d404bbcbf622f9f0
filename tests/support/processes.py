"""Runs the real command, in a process of its own."""

import subprocess
import sys
import textwrap
import time

TAXIMETER = [sys.executable, "-m", "taximeter"]

# No SDK, since importing one takes longer than the rest of a test.
PLAIN_AGENT = """
import os, httpx2
client = httpx2.Client(verify=False, timeout=60)

def ask(prompt):
    body = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": prompt}]}
    url, headers = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    return client.post(url, json=body, headers=headers).raise_for_status().json()["content"][0]["text"]

def twice(prompt):
    ask(prompt)
    return ask(prompt + " again")
"""


def run(*arguments, cwd, **options):
    return subprocess.run(
        [*TAXIMETER, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=120, **options
    )


def start(*arguments, cwd, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen([*TAXIMETER, *map(str, arguments)], cwd=cwd, **pipes, **options)


def write_suite(folder, cases, agent="ask"):
    (folder / "agent.py").write_text(textwrap.dedent(PLAIN_AGENT))
    rows = "".join(f"  - {{name: case {n}, prompt: hello {n}}}\n" for n in range(1, cases + 1))
    (folder / "suite.yaml").write_text(f"agent: agent.py:{agent}\nchecks: [no_tool_calls]\ncases:\n{rows}")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
