import contextlib
import io
import re
import sys
import textwrap
from dataclasses import dataclass

import pytest

BOT = """
from openai import OpenAI

def bot(prompt):
    with OpenAI(max_retries=0) as client:
        messages = [{"role": "user", "content": prompt}]
        return client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content
"""
PRELUDE = """
import asyncio, os, pytest
from taximeter import *

def call_a(text="Hello!"):
    record_call("claude-haiku-4-5", input_tokens=312, output_tokens=47, text=text)
    return text

def echo(prompt):
    return call_a(prompt)

def says(text, prompt="Hello!", **fields):
    return Case("greets", prompt, [expect_reply_contains(text)], **fields)
"""


def forget_modules(folder):
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(folder)):
            del sys.modules[name]


@dataclass
class Outcome:
    code: int
    text: str

    @property
    def counts(self):
        """Such as "1 failed, 2 passed"."""
        return re.findall(r"^=* ?(.*) in [\d.]+s", self.text, re.MULTILINE)[-1]


class Project:
    """Runs pytest in this process. Unlike pytester it keeps the libraries that were imported, which take seconds."""

    def __init__(self, folder):
        self.folder = folder
        self.write("pytest.ini", "[pytest]")
        self.write("bot.py", BOT)
        self.write("prelude.py", PRELUDE)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")

    def tests(self, text):
        self.write("test_it.py", f"from prelude import *\n{textwrap.dedent(text)}")

    def run(self, *arguments):
        slow_plugins = ("cacheprovider", "hypothesispytest", "unraisableexception", "xdist", "xdist.looponfail")
        quick = [*(f"-pno:{name}" for name in slow_plugins), "--capture=sys", "--assert=plain"]
        with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.redirect_stderr(output):
            code = pytest.main([*quick, *arguments])
        forget_modules(self.folder)
        return Outcome(code, output.getvalue())


@pytest.fixture
def project(tmp_path, monkeypatch):
    forget_modules(tmp_path.parent)  # or `import agent` would find the agent.py of any earlier test
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return Project(tmp_path)
