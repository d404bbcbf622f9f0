import json
import pickle
from decimal import Decimal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from taximeter import (
    ToolCall,
    Trace,
    UsageError,
    expect_judge,
    expect_max_cost,
    expect_max_tokens,
    expect_no_tool_calls,
    expect_not,
    expect_reply_contains,
    expect_reply_json,
    expect_tool_call,
)
from taximeter.evals.suites.load import load_suite
from taximeter.evals.suites.parsing import LARGEST_FILE, parse_json, parse_yaml
from taximeter.evals.suites.values import json_value
from taximeter.records import Call

CASE = "cases:\n  - name: a\n    prompt: hi\n    checks:\n      - "
VALID = CASE + "no_tool_calls\n"


@pytest.mark.parametrize("typed", ["no", "007", "1.10", "2024-01-02", "12:30", "null", "0x1F", "1e3", "N/A", "true"])
def test_text_stays_as_typed(load, typed):
    (case,) = load(f"- name: {typed}\n  prompt: {typed}\n  checks:\n    - reply_contains: {typed}").cases
    assert (case.name, case.prompt, case.checks) == (typed, typed, (expect_reply_contains(typed),))
    assert type(case.name) is type(case.prompt) is str


@pytest.mark.parametrize(
    ("typed", "fits", "misfits"),
    [
        ("5", [5, 5.0, "5"], [6, True]),
        ("'5'", ["5"], [5]),
        ("true", [True, "true"], [1, False]),
        ("007", ["007"], [7]),
        ("no", ["no"], [False]),
        ("1.10", [1.1, "1.10"], ["1.1"]),
        ("null", [None], [0]),
        ("[1, {b: {matches: ^x}}]", [[1, {"b": "xy", "c": 0}]], [[1, {"b": "yx"}]]),
    ],
)
def test_tool_arguments_match_what_the_author_could_mean(load, typed, fits, misfits):
    (check,) = load(CASE + f"tool_call: {{name: t, args: {{a: {typed}}}}}").cases[0].checks
    held = [check(Trace([Call(tool_calls=(ToolCall("t", {"a": a}),))]), "") is None for a in fits + misfits]
    assert held == [True] * len(fits) + [False] * len(misfits)


@pytest.mark.parametrize(
    ("typed", "check"),
    [
        ("no_tool_calls:", expect_no_tool_calls()),
        ("no_tool_calls: true", expect_no_tool_calls()),
        ("no_tool_calls: null", expect_no_tool_calls()),
        ("no_tool_calls: a, b", expect_no_tool_calls(["a", "b"])),
        ("tool_call", expect_tool_call()),
        ("tool_call: {name: t, args: null, times: 2}", expect_tool_call("t", times=2)),
        ("max_cost: $0,01", expect_max_cost(0.01)),
        ("max_cost: 1e-3", expect_max_cost(0.001)),
        ("max_tokens: 12,000", expect_max_tokens(12000)),
        ("not: no_tool_calls", expect_not(expect_no_tool_calls())),
        ("reply_contains: 'order #12'  # a comment", expect_reply_contains("order #12")),
        ("reply_json: {enum: [no, 007, 7, true, null]}", expect_reply_json({"enum": ["no", "007", 7, True, None]})),
        ("reply_json: {schema: {minItems: 2}}", expect_reply_json({"minItems": 2})),
        ("reply_json: shape.json", expect_reply_json({"maxItems": 2})),
    ],
)
def test_forms_of_a_check(load, write, typed, check):
    write("shape.json", '{"maxItems": 2}')
    assert load(CASE + typed).cases[0].checks == (check,)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CASE + "reply_contain: x", "5: unknown check 'reply_contain'; did you mean 'reply_contains'"),
        (CASE + "expect_compaction", "5: unknown check 'expect_compaction'; did you mean 'compaction'"),
        (CASE + "reply_contains:", "5: reply_contains is blank"),
        (CASE + "reply_contains: ''", "5: the expected text is blank"),
        (CASE + "reply_contains", "5: reply_contains needs a value"),
        (CASE + 'reply_contains: {"a": 1}', "5: .*quote a text"),
        (CASE + "reply_contains: order #12", "5: ' #' starts a comment"),
        (CASE + "tool_call:", "5: tool_call is blank"),
        (CASE + "tool_call:calculator", "5: .*space after the colon"),
        (CASE + "tool_call:\n          name:\n          times: 1", "6: name is blank"),
        (CASE + "tool_call:\n          name: t\n          arg: {}", "7: unknown key 'arg'.*did you mean 'args'"),
        (CASE + "tool_call: t\n        times: 2", "6: 'times' belongs inside the check"),
        (CASE + "no_tool_calls: false", "5: .*checks nothing"),
        (CASE + "no_tool_errors: search", "5: no_tool_errors takes no value"),
        (CASE + "max_cost: cheap", "5: the cost limit must be a number"),
        (CASE + "max_cost: 1,250", "5: '1,250' can be read two ways"),
        (CASE + "max_cost: {agent: main}", "5: max_cost needs 'dollars'"),
        (CASE + "not: [compaction, tool_call]", "5: not takes one check"),
        (CASE + "python: nowhere.py:f", "5: nowhere.py: no such file"),
        (VALID + "    promt: x", "6: unknown key 'promt' in a case; did you mean 'prompt'"),
        (VALID + "    prompt: again", r"6: the key 'prompt' is given twice \(first on line 3\)"),
        (VALID + "    max_cost: 1", "6: max_cost is a check: list it under 'checks'"),
        (VALID + "    turns: [hi]", "2: 'a' has both a prompt and turns"),
        (VALID + "    known_failing: maybe", "6: known_failing must be true or false"),
        (VALID + "  - {name: a, prompt: b, checks: [compaction]}", "6: two cases are named 'a'.*suite.yaml:2"),
        (VALID + "  - {name: b, prompt: b}", "6: 'b' has no checks"),
        (VALID + "  - case.csv", "6: case.csv: no such file"),
        (VALID + "timout: 3", "6: unknown key 'timout' in a suite; did you mean 'timeout'"),
        (VALID + "timeout: 0", "6: timeout must be above 0"),
        (VALID + "min_pass_rate: 80", "6: min_pass_rate must be above 0 and at most 1"),
        (VALID + "agent: agent.py", "6: expected file.py:name"),
        (VALID + "agent: a:b\ncommand: c", "7: a suite has an agent or a command"),
        (VALID + "prices:\n  m: {input: 1}", "7: the prices of 'm' need"),
        (VALID + "replay_ignore:\n  - '('", "7: .*not a regular expression"),
        (VALID + "novelty: 1\nversion: 2", "7: this suite has version 2.*upgrade"),
        (VALID + "---\n" + VALID, "7: a file holds one YAML document"),
        (VALID + "    tags: !!python/object/apply:os.getcwd []", "6: the YAML tag"),
        (VALID + "\ttags: a", "6: not valid YAML.*spaces"),
        (VALID + "    tags: a: b", "6: not valid YAML.*quote a text"),
        (VALID + "    tags: \x1b", "6: .*U\\+001B"),
        ("timeout:\xa030\n" + VALID, "2: .*no-break space"),
        ("cases: []\nchecks: [compaction]", "1: the suite has no cases"),
        ("command: x\nmodel: gpt-4o", "2: a suite has no 'model'; set the model in the agent, or pass --model"),
        ("command: x", "1: the suite has no cases"),
        ("# nothing", "1: the file has no cases"),
        ("just words", "1: expected a list of cases"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, content, message):
    with pytest.raises(UsageError, match=f"^suite.yaml:{message}"):
        load(content)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.json", '{"cases": [\n{"name": "a",\n"promt": "b"}]}', "3: unknown key 'promt'"),
        ("s.json", '{"timeout": 1,\n"timeout": 2}', "2: the key 'timeout' is given twice"),
        ("s.json", '{"cases": [],\n}', "[12]: not valid JSON.*remove the comma"),
        ("s.jsonl", '{"name": "a", "prompt": "b", "checks": "compaction"}\n\n{"name"', "3: not valid JSON"),
        ("s.jsonl", '"other.csv"', "1: each line must be one case"),
        ("s.xlsx", b"PK\x03\x04", " .*save the sheet as CSV"),
    ],
)
def test_mistakes_in_other_formats(load, name, content, message):
    with pytest.raises(UsageError, match=f"^{name}:{message}"):
        load(content, name)


def test_a_suites_settings_reach_its_cases(load, write):
    write("sub/more.jsonl", '{"name": "b", "prompt": "\\ud83d\\ude00", "timeout": 5}')
    suite = load(
        """
        command: [node, agent.js]
        timeout: 30
        judge_model: openai:j
        prices: {m: {input: 0.30, output: 1}}
        checks: [{not: {judge: rude}}]
        x-base: &base {tags: "x, y", prompt: overridden}
        cases:
          - {<<: *base, name: a, prompt: hi, checks: {judge: {criterion: kind, model: local}}}
          - more.jsonl
        ---
        """,
        "sub/suite.yaml",
    )
    shared = expect_not(expect_judge("rude", "openai:j"))
    assert [(c.prompt, c.timeout, c.tags, c.checks) for c in suite.cases] == [
        ("hi", 30, ("x", "y"), (expect_judge("kind", "local"), shared)),
        ("\N{GRINNING FACE}", 5, (), (shared,)),
    ]
    assert (suite.name, suite.command, suite.shared_checks) == ("sub/suite.yaml", ("node", "agent.js"), (shared,))
    assert suite.prices == {"m": {"input": Decimal("0.3"), "output": 1}}
    assert pickle.loads(pickle.dumps(suite)) == suite


def test_a_suite_for_grading_needs_only_checks(load):
    suite = load("checks: [no_tool_calls]")
    assert (list(suite.cases), suite.shared_checks, suite.load_agent) == ([], (expect_no_tool_calls(),), None)


def test_yaml_reads_the_same_without_the_c_parser(load, monkeypatch):
    content = CASE + "tool_call: {name: t, args: {a: 5, b: '5'}}"
    with_c = load(content)
    monkeypatch.delattr(yaml, "CBaseLoader", raising=False)
    assert load(content) == with_c


BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
CHAIN = "x-0: &a0 [x]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.yaml", BOMB, "limit of 2,000,000 values"),
        ("s.yaml", CHAIN, "limit of 50 deep"),
        ("s.yaml", "cases: &a [*a]", "names no finished &a"),
        ("s.yaml", "[" * 100_000, "50 deep"),
        ("s.json", "[" * 100_000, "nested too deep"),
    ],
    ids=["aliases", "deep aliases", "cycle", "deep yaml", "deep json"],
)
def test_limits_on_nesting_and_aliases(load, name, content, message):
    with pytest.raises(UsageError, match=message):
        load(content, name)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "big.yaml").open("wb") as file:
        file.truncate(LARGEST_FILE + 1)
    with pytest.raises(UsageError, match="limit of 32 MB"):
        load_suite("big.yaml")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(JSON, st.booleans())
def test_json_is_read_as_the_standard_library_reads_it(value, escaped):
    assert json_value(parse_json(json.dumps(value, indent=1, ensure_ascii=escaped), "f")) == value


@given(st.text("ab1 \n\t:-[]{},&*!#'\"\\<?|>%", max_size=30))
def test_any_text_is_parsed_or_refused_with_a_line(text):
    try:
        json.dumps(parse_yaml(text, "f"))
    except UsageError as error:
        assert str(error).split(":")[1].isdigit()
