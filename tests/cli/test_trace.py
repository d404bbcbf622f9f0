import json
import signal
import subprocess
import sys

import pytest
from support.processes import PLAIN_AGENT, run, start


def test_the_program_keeps_its_streams_and_exit_code_and_a_meter_inside_counts_once(provider, tmp_path):
    script = f"""{PLAIN_AGENT}
import sys, taximeter
with taximeter.meter() as trace:
    twice(sys.stdin.read())
print(sys.argv[1:], trace.cost)
sys.exit(7)
"""
    done = run("trace", "--json", "t.json", sys.executable, "-c", script, "--json", cwd=tmp_path, input="hi")
    assert (done.returncode, done.stdout, provider.requests[0].prompt) == (7, "['--json'] $0.001094\n", "hi")
    assert done.stderr.splitlines()[-1] == "[trace] session total: 2 model calls, $0.001094"
    report = json.loads((tmp_path / "t.json").read_text())
    assert (report["cost"], report["spent"], report["cost_complete"], len(report["trace"])) == (
        "0.001094",
        "0.001094",
        True,
        2,
    )


def test_a_budget_stops_the_program_and_exits_3(provider, tmp_path):
    done = run("trace", "--budget", "0.0005", "--", sys.executable, "-c", f"{PLAIN_AGENT}\ntwice('hi')", cwd=tmp_path)
    assert (done.returncode, provider.billed_calls) == (3, 1)


@pytest.mark.parametrize(("how", "trap", "code"), [(signal.SIGINT, "trap 'exit 9' INT;", 9), (signal.SIGTERM, "", 143)])
def test_signals_reach_the_program(provider, tmp_path, how, trap, code):
    script = f"{trap} echo ready; for i in $(seq 600); do sleep 0.05; done"
    with start("trace", "--", "sh", "-c", script, cwd=tmp_path, stdin=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(how)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == code
    assert "nothing was metered" in errors


def test_a_program_that_does_not_exist_is_wrong_usage(provider, tmp_path):
    done = run("trace", "--", "no-such-program", cwd=tmp_path)
    assert done.returncode == 2 and "cannot run no-such-program" in done.stderr
