"""Every built-in check, with and without each option. Saved baselines know their cases by these fingerprints."""

import re
import tempfile
from decimal import Decimal
from pathlib import Path

import taximeter
from taximeter import Case, Turn
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.suites.load import load_suite

# A user's own check is known by its source, so this text never changes.
OWN_CHECK = 'def polite(trace, reply):\n    return None if "please" in reply else "no please"\n'

PYTHON = """
expect_any_of(expect_reply_contains('a'))
expect_any_of(expect_reply_contains('a'), expect_not(expect_tool_call('add')))
expect_compaction()
expect_judge('It is polite')
expect_judge('It is polite', model='openai:gpt-4o-mini')
expect_judge('It is polite', model=ScriptedModel(['yes']))
expect_judge('It is polite', context='Be kind.')
expect_judge('It is polite', examples=[{'reply': 'No.', 'verdict': 'fail'}])
expect_max_calls(3)
expect_max_calls(3, agent='helper')
expect_max_cost(0.01)
expect_max_cost('0.010')
expect_max_cost(Decimal('2'), agent='helper')
expect_max_seconds(30)
expect_max_seconds(1.5)
expect_max_tokens(1000)
expect_max_tokens(1000, agent='helper')
expect_min_cache_share(0.8)
expect_min_cache_share(0.8, agent='helper')
expect_no_repeated_calls()
expect_no_repeated_calls(agent='helper')
expect_no_tool_calls()
expect_no_tool_calls('add')
expect_no_tool_calls(['add', 'send'])
expect_no_tool_calls(agent='helper')
expect_no_tool_calls('add', agent='helper')
expect_no_tool_errors()
expect_no_tool_errors(agent='helper')
expect_not(expect_reply_contains('a'))
expect_not_in_context('secret')
expect_not_in_context('secret', agent='helper')
expect_reply_contains('caf\u00e9')
expect_reply_contains(42)
expect_reply_contains(['a', 'b'])
expect_reply_json()
expect_reply_json({'type': 'object', 'required': ['a']})
expect_reply_lacks('a')
expect_reply_lacks(['a', 'b'])
expect_reply_matches('^a+$')
expect_reply_matches(re.compile('^a+$', re.IGNORECASE))
expect_reply_number(42)
expect_reply_number(42.5, tolerance=0.1)
expect_tool_call()
expect_tool_call('add')
expect_tool_call(args={'a': 1})
expect_tool_call('add', {'b': [1.5, True, None], 'a': {'c': re.compile('x')}})
expect_tool_call('add', times=0)
expect_tool_call('add', times=2)
expect_tool_call('add', agent='helper')
expect_tool_call('add', {'a': '1'}, times=2, agent='helper')
expect_tool_calls(['add', {'name': 'send', 'args': {'to': 'a'}}])
expect_tool_calls(['add'], agent='helper')
expect_tool_order(['add', {'name': 'send', 'args': {'to': 'a'}}])
expect_tool_order(['add', 'send'], agent='helper')
""".strip().splitlines()

YAML = """
any_of: [{reply_contains: a}, {not: {tool_call: add}}]
compaction
judge: It is polite
judge: {criterion: It is polite, model: 'openai:gpt-4o-mini'}
judge: {criterion: It is polite, context: Be kind.}
judge: {criterion: It is polite, examples: [{reply: 'No.', verdict: fail}]}
max_calls: 3
max_calls: {calls: 3, agent: helper}
max_cost: 0.01
max_cost: $0.010
max_cost: {dollars: 2, agent: helper}
max_seconds: 30
max_seconds: {seconds: 1.5}
max_tokens: 1000
max_tokens: {tokens: 1000, agent: helper}
min_cache_share: 80%
min_cache_share: {share: 0.8, agent: helper}
no_repeated_calls
no_repeated_calls: {agent: helper}
no_tool_calls
no_tool_calls: add
no_tool_calls: [add, send]
no_tool_calls: {agent: helper}
no_tool_calls: {name: add, agent: helper}
no_tool_errors
no_tool_errors: {agent: helper}
not: {reply_contains: a}
not: {python: 'pinned_checks.py:polite'}
not_in_context: secret
not_in_context: {text: secret, agent: helper}
python: pinned_checks.py:polite
reply_contains: caf\u00e9
reply_contains: 42
reply_contains: {text: [a, b]}
reply_json
reply_json: {schema: {type: object, required: [a], maxProperties: 2}}
reply_lacks: a
reply_lacks: {text: [a, b]}
reply_matches: ^a+$
reply_matches: {pattern: '(?i)a'}
reply_number: 42
reply_number: {value: 42.5, tolerance: 0.1}
tool_call
tool_call: add
tool_call: {args: {a: 1}}
tool_call: {name: add, args: {b: [1.5, true, null, '7', word], a: {c: {matches: x}}}}
tool_call: {name: add, times: 0}
tool_call: {name: add, agent: helper}
tool_call: {name: add, args: {a: '1'}, times: 2, agent: helper}
tool_calls: [add, {name: send, args: {to: a}}]
tool_calls: {calls: [add], agent: helper}
tool_order: [add, {name: send, args: {to: a}}]
tool_order: {calls: [add, send], agent: helper}
""".strip().splitlines()

YAML_CASES = [
    *(
        f"{{prompt: Hi, checks: [{{{check}}}]}}" if ":" in check else f"{{prompt: Hi, checks: [{check}]}}"
        for check in YAML
    ),
    "{turns: [{prompt: Hi, checks: [no_tool_calls]}, {prompt: Bye}], checks: [compaction, no_tool_errors]}",
]


def public_names():
    return {"re": re, "Decimal": Decimal} | {name: getattr(taximeter, name) for name in taximeter.__all__}


def fingerprints():
    names = public_names()
    for source in PYTHON:
        yield f"{source} is {fingerprint(Case('any', 'Hi', [eval(source, names)]))}"
    turns = [Turn("Hi", [taximeter.expect_no_tool_calls()]), Turn("Bye")]
    yield f"a case with turns is {fingerprint(Case('any', turns=turns, checks=[taximeter.expect_compaction()]))}"
    for source, case in zip(YAML_CASES, _loaded(YAML_CASES), strict=True):
        yield f"{source} is {fingerprint(case)}"
    shared = "checks: [no_tool_errors, {judge: It is polite}]\njudge_model: openai:gpt-4o-mini\n"
    [case] = _loaded(["{prompt: Hi, checks: [compaction]}"], shared)
    yield f"a case with its suite's checks and judge_model is {fingerprint(case)}"


def _loaded(cases, settings=""):
    with tempfile.TemporaryDirectory() as folder:
        listed = "".join(f"- {{name: case {number}, {case[1:]}\n" for number, case in enumerate(cases))
        Path(folder, "pinned_checks.py").write_text(OWN_CHECK)
        Path(folder, "suite.yaml").write_text(f"{settings}cases:\n{listed}", "utf-8")
        return load_suite(f"{folder}/suite.yaml").cases
