import asyncio
from decimal import Decimal

import pytest

from taximeter.evals.checks.running import run_checks
from taximeter.records import Call, Trace


@pytest.fixture
def call():
    """Makes a call of 312 tokens in and 47 out, which asks for these tools."""

    def make(*tool_calls, **fields):
        usual = {"model": "claude-haiku-4-5", "input_tokens": 312, "output_tokens": 47, "cost": Decimal("0.000547")}
        return Call(tool_calls=tool_calls, **usual | fields)

    return make


@pytest.fixture
def outcome():
    def run(checks, calls=(), reply="ok"):
        trace = calls if isinstance(calls, Trace) else Trace(calls)
        return asyncio.run(run_checks(checks if isinstance(checks, list) else [checks], trace, reply))

    return run
