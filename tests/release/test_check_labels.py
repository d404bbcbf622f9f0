"""A fingerprint depends on a built-in check's label, and not on what its private class is called."""

import pytest

from taximeter import Case, expect_no_tool_calls
from taximeter.evals.checks.identity import fingerprint


def test_renaming_a_class_changes_no_fingerprint():
    case = Case("greets", "Hi", [check := expect_no_tool_calls()])
    before, name = fingerprint(case), type(check).__name__
    type(check).__name__ = "Renamed"
    try:
        assert fingerprint(case) == before
    finally:
        type(check).__name__ = name


def test_a_built_in_check_without_a_label_is_refused():
    unlabelled = type("Unlabelled", (type(expect_no_tool_calls()),), {})
    with pytest.raises(TypeError, match="Unlabelled needs a label"):
        fingerprint(Case("greets", "Hi", [unlabelled(None, None)]))
