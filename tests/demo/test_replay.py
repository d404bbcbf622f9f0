"""The bundled cassette holds only the model's answers: the agent, its tools and the checks really run."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import taximeter

DEMO = Path(taximeter.__file__).with_name("demo")
WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["xllamacpp", "gguf", "huggingface_hub", "filelock"]))
from taximeter.cli.app import main
main()
"""


def replay(folder, *arguments):
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA, *arguments, "--json", "run.json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (folder / "run.json").exists(), done.stdout + done.stderr
    return done, json.loads((folder / "run.json").read_text())


def test_the_replay_passes_with_no_key_and_no_server(tmp_path):
    done, run = replay(tmp_path, "demo")
    assert done.returncode == 0
    assert "3/3 passed" in done.stdout
    assert float(run["spent"]) == 0 < float(run["cost"])
    agents = [[call["agent"] for call in case["trials"][0]["trace"]] for case in run["cases"]]
    assert agents == [["main", "main"], ["main", "subagent", "subagent", "main"], ["main"]]


def test_a_broken_calculator_and_a_changed_document_each_stop_their_case(tmp_path):
    copy = shutil.copytree(DEMO, tmp_path / "broken")
    edit(copy / "suite.yaml", "taximeter.demo:agent", "assistant.py:agent")
    edit(copy / "assistant.py", "taximeter.demo.arithmetic", "arithmetic")
    edit(copy / "arithmetic.py", "operator.mul", "operator.add")
    edit(copy / "documents" / "history.md", "Dara Okonkwo", "somebody else")
    done, run = replay(tmp_path, "eval", "broken/suite.yaml", "--model", "local", "--replay", "broken/cassette")
    assert done.returncode == 3
    assert [case["verdict"] for case in run["cases"]] == ["error", "error", "pass"]
    assert "somebody else" in done.stdout


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("cassette", sorted((DEMO / "cassette").glob("*.json")), ids=lambda path: path.stem)
def test_the_model_was_shown_no_prompt_or_answer_of_the_suite_beforehand(cassette):
    prompts = [case["prompt"] for case in yaml.safe_load((DEMO / "suite.yaml").read_text())["cases"]]
    for exchange in json.loads(cassette.read_text())["trials"]["1"]:
        messages = exchange["request"]["body"]["messages"]
        question = max(index for index, message in enumerate(messages) if message["role"] == "user")
        beforehand = json.dumps([exchange["request"]["body"]["tools"], messages[:question]])
        assert [text for text in [*prompts, "42", "Okonkwo", "founded"] if text in beforehand] == []
