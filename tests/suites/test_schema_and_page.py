"""Holds the JSON Schema and the manual's example suites to what the loader reads."""

import json
import re
from importlib.resources import files
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from taximeter.evals.suites.forms import CHECK_NAMES, FORMS
from taximeter.evals.suites.load import PYTHON_NAMES, SUITE_KEYS, load_suite
from taximeter.evals.suites.validate import CASE_KEYS
from taximeter.wire.pricing.tariff import RATE_NAMES

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "reference" / "suites.md").read_text(encoding="utf-8")
CHECKS_PAGE = (DOCS / "reference" / "checks.md").read_text(encoding="utf-8")
GUIDE = (DOCS / "write-cases.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", GUIDE + PAGE, re.DOTALL)
SCHEMA = json.loads((files("taximeter.evals.suites") / "suite.schema.json").read_text())
PARTS = SCHEMA["$defs"]


def test_the_schema_has_the_keys_that_the_loader_reads():
    Draft202012Validator.check_schema(SCHEMA)
    assert set(PARTS["suite"]["properties"]) == {*SUITE_KEYS, "$schema"}
    assert set(PARTS["case"]["properties"]) == set(CASE_KEYS)
    assert set(PARTS["suite"]["properties"]["prices"]["additionalProperties"]["properties"]) == set(RATE_NAMES)


def test_the_schema_has_every_check_with_its_arguments():
    checks = PARTS["namedChecks"]["properties"]
    assert set(checks) == set(CHECK_NAMES)
    assert set(PARTS["bareCheck"]["anyOf"][0]["enum"]) == {name for name in FORMS if not FORMS[name].needs_value}
    for name, form in FORMS.items():
        long_form = checks[name]["anyOf"][-1]
        assert (tuple(long_form["properties"]), "required" in long_form) == (form.keys, form.needs_value)


def test_the_schema_accepts_the_examples():
    checks = re.findall(r"^\| `(.+?)` \| `", CHECKS_PAGE, re.MULTILINE)
    suites = [block for language, block in BLOCKS if language == "yaml"]
    for example in [*suites, "checks:\n" + "".join(f"- {check}\n" for check in checks)]:
        Draft202012Validator(SCHEMA).validate(yaml.safe_load(example))


@pytest.mark.parametrize("slip", ["timout: 1", "checks: [{max_cost: cheap}]", "checks: [judge]", "cases: [{name: a}]"])
def test_the_schema_flags_a_slip(slip):
    assert not Draft202012Validator(SCHEMA).is_valid(yaml.safe_load(slip))


def test_a_python_suite_reads_only_the_names_on_the_page(load):
    listed = re.search(r"add to them: (.*?)\n\n", PAGE, re.DOTALL)[1]
    assert tuple(re.findall(r"`(\w+)`", listed)) == PYTHON_NAMES
    assert set(PYTHON_NAMES) <= set(SUITE_KEYS)
    assert load("version = 7\nmodel = 'mine'\nchecks = ['compaction']", "suite.py").shared_checks


def test_the_page_lists_every_key():
    assert [key for key in (*SUITE_KEYS, *CASE_KEYS) if f"`{key}`" not in PAGE] == []


@pytest.mark.parametrize(("name", "count"), [("suite.yaml", 6), ("refunds.yaml", 2), ("suite.py", 4), ("cases.csv", 3)])
def test_the_pages_examples_load(write, name, count):
    write("agent.py", "def agent(prompt): return prompt")
    write("fixtures.py", "def reset(): pass")
    for language, block in BLOCKS:
        write(block[2:].partition("\n")[0] if block.startswith("# ") else f"cases.{language}", block)
    assert len(load_suite(name).cases) == count
