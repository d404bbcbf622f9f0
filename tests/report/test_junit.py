import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from report.samples import HOSTILE, awkward_text, case, run, run_with_text_everywhere, trial

from taximeter.records import Stop
from taximeter.report.junit import write_junit


def suite_of(finished):
    with tempfile.TemporaryDirectory() as folder:
        write_junit(finished, Path(folder, "junit.xml"))
        return ElementTree.parse(Path(folder, "junit.xml")).find("testsuite")


def counts(suite):
    """As stated, which must be as found."""
    stated = [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    assert stated == [len(suite.findall(f".//{tag}")) for tag in ("testcase", "failure", "error", "skipped")]
    return stated


def test_failures_errors_and_known_failures_are_apart():
    suite = suite_of(
        run(
            case("good", trial()),
            case("bad", trial("fail", "expected 43")),
            case("down", trial("error", "provider down")),
            case("old", trial("fail", "no"), known_failing=True),
        )
    )
    assert counts(suite) == [4, 1, 1, 1]
    failure = suite.find("testcase[@name='bad']/failure")
    assert failure.get("message") == "expected 43"
    assert 'call calculator: {"expression": "6 * 7"}' in failure.text
    assert suite.find("properties/property[@name='cost']").get("value") == "0.004172"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [1, 0, 0, 0]),
        ({"verdict": "fail", "notes": ("the suite dropped",)}, [2, 1, 0, 0]),
        ({"verdict": "error"}, [2, 0, 1, 0]),
        ({"stop": Stop("interrupted", "interrupted")}, [2, 0, 1, 0]),
    ],
)
def test_only_a_green_run_looks_green(changes, expected):
    assert counts(suite_of(run(case("good", trial()), **changes))) == expected


def test_a_case_that_never_ran_names_the_stop():
    suite = suite_of(run(case("never"), stop=Stop("budget", "the budget is spent")))
    assert suite.find("testcase/error").get("message") == "the run stopped: the budget is spent"


@given(awkward_text)
@example(HOSTILE)
def test_any_text_makes_valid_xml(text):
    assert counts(suite_of(run_with_text_everywhere(text))) == [1, 1, 0, 0]
