import json

import pytest

from taximeter.errors import UsageError
from taximeter.evals.gate.baseline_file import read_baseline
from taximeter.records import ToolSpec

TOOLS = (ToolSpec("research", "Ask.", {"type": "object", "properties": {"question": {"type": "string"}}}),)


@pytest.fixture
def baseline(make):
    sent = {"system": "Be brief.\nBe kind.", "offered_tools": TOOLS, "settings": {"max_tokens": 500}}
    flaky = [*make.trials("PPE", make.research(**sent)), *make.trials("F", make.research(found="none", **sent))]
    return make.baseline({"solid": make.trials("PPP", make.research(found="word " * 5000, **sent)), "flaky é": flaky})


@pytest.fixture
def path(make, baseline, tmp_path):
    make.file(baseline, tmp_path / "evals" / "baseline.json")
    return tmp_path / "evals" / "baseline.json"


def test_a_baseline_reads_back_and_writes_the_same_bytes(make, baseline, path):
    written = path.read_bytes()
    assert read_baseline(path) == baseline
    make.file(read_baseline(path), path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (written, [path])


def test_the_file_is_small_and_holds_each_setup_once(path):
    text = path.read_text(encoding="utf-8")
    flaky = json.loads(text)["cases"]["flaky é"]
    assert (flaky["passed"], flaky["trials"], flaky["cost_per_trial"]) == (2, 3, "0.006")
    assert text.count("Be brief.") == 1
    assert len(text) < 4000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_and_crlf_change_nothing(baseline, path, encoding):
    path.write_bytes(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))
    assert read_baseline(path) == baseline


def test_odd_text_survives(make, tmp_path):
    odd = "\ud800 \x00 \x1b[2J \u2028\n=======\n"
    baseline = make.baseline({odd: make.trials("P", make.research(odd, odd * 50, odd, system=odd))})
    make.file(baseline, tmp_path / "b.json")
    assert read_baseline(tmp_path / "b.json") == baseline


def test_no_key_reaches_the_file(make, tmp_path):
    key = "sk-ant-" + "a1" * 20
    calls = make.research(key, "x" * 140 + f" {key}", key, system=key, settings={"auth": key})
    make.file(make.baseline({"a": make.trials("P", calls)}), tmp_path / "b.json")
    assert "sk-ant" not in (tmp_path / "b.json").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "from a newer taximeter"),
        ('"format": 1', '"format": 1, "verdict": "pass"', "not a baseline"),
        ('"format": 1,', '"format": 1', r"baseline.json:3: not valid JSON"),
        ('  "suite"', '<<<<<<< HEAD\n  "suite"', "baseline.json:3: unresolved merge conflict"),
        ('"passed": 3', '"passed": 4', "cases > solid: 4 of 3 trials"),
        ('"passed": 3', '"passed": "all"', "cases > solid > passed: input should be a valid integer"),
        ('"passed": 3,', "", "cases > solid > passed: field required"),
        ('"trials": 3', '"trials": 3000000000', "cases > solid: .*at most 1,000 trials"),
        ('"0.006"', '"NaN"', "cost_per_trial"),
        ('"0.006"', '"-1"', "a cost is out of range"),
        ('"calls": 4.0', '"calls": NaN', "usage > calls"),
        ('"main#1": {', '"other": {', "no set-up named 'main#1'"),
        ('"flaky é": {', '"solid": {', '"solid" appears twice'),
    ],
)
def test_a_damaged_file_is_refused_with_the_place_and_cause(path, old, new, message):
    path.write_text(path.read_text(encoding="utf-8").replace(old, new, 1), encoding="utf-8")
    with pytest.raises(UsageError, match=message):
        read_baseline(path)


@pytest.mark.parametrize("content", [b"", b"[]", b"null", b"\x89PNG\xff\xfe", b"[" * 100_000, b"1" * 5000], ids=len)
def test_another_kind_of_file_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(UsageError, match=r"baseline\.json"):
        read_baseline(path)


def test_a_wrong_path_is_a_usage_error(path):
    with pytest.raises(UsageError, match="no such baseline; record one"):
        read_baseline(path.with_name("missing.json"))
    with pytest.raises(UsageError, match="cannot read"):
        read_baseline(path.parent)
