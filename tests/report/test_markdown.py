import re
import tempfile
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import example, given
from markdown_it import MarkdownIt
from report.samples import HOSTILE, awkward_text, call, case, run, run_with_text_everywhere, trial

from taximeter.errors import UsageError
from taximeter.records import Before, Stop
from taximeter.report.markdown import append_step_summary, write_markdown


def summary(finished):
    with tempfile.TemporaryDirectory() as folder:
        write_markdown(finished, Path(folder, "summary.md"))
        return Path(folder, "summary.md").read_text(encoding="utf-8")


def outside_code(text):
    """The rendered page without its code spans and fences."""
    return re.sub(r"<code.*?</code>", "", MarkdownIt("commonmark").enable("table").render(text), flags=re.DOTALL)


def test_a_regression_comes_first_with_its_diagnosis_and_cost_change():
    steady = case("steady", trial(), before=Before(10, 10, Decimal("0.001043")))
    broken = case(
        "broken",
        trial("fail", "expected 43"),
        before=Before(10, 10, Decimal("0.0005215")),
        explanation="not luck",
        diagnosis=("the tool `search` was removed",),
    )
    text = summary(run(steady, broken))
    assert text.startswith("## taximeter FAIL: 1/2 passed (1 failed)\n")
    assert "| `broken` | **REGRESSION** | 0/1 | $0.001043 | 10/10 | +100% |\n| `steady` | pass |" in text
    assert "Cost change: **+33%**" in text
    assert "gate: not luck\n- expected 43\nwhy: the tool `search` was removed" in text


def test_an_unpriced_call_is_not_a_saving():
    text = summary(run(case("a", trial(calls=[call(cost=None)]), before=Before(10, 10, Decimal("0.001")))))
    assert "total cost **unknown**" in text and "$0.000000" not in text
    assert "%" not in text


def test_a_stop_is_said_once():
    text = summary(run(case("a", trial()), case("b"), case("c"), stop=Stop("budget", "the budget is spent")))
    assert text.startswith("## taximeter STOPPED: 1/3 passed (2 unfinished)")
    assert text.count("the budget is spent") == 1


@given(awkward_text)
@example(HOSTILE)
@example("`" * 500)
def test_text_changes_nothing_outside_code(text):
    assert outside_code(summary(run_with_text_everywhere(f"{text}x{text}"))) == outside_code(
        summary(run_with_text_everywhere("plain"))
    )


def test_a_huge_run_fits_in_a_comment_and_ends_cleanly():
    text = summary(run(*(case(f"c{n}", trial("fail", "語" * 5000, reply="語" * 5000)) for n in range(300))))
    assert len(text.encode()) < 65_536
    assert text.count("<details>") == text.count("</details>")
    assert "270 more cases not listed" in text
    assert "The rest does not fit" in outside_code(text)


def test_the_step_summary_is_appended_to_where_there_is_one(tmp_path, monkeypatch):
    finished, page = run(case("a", trial())), tmp_path / "step.md"
    append_step_summary(finished)
    page.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(page))
    append_step_summary(finished)
    assert page.read_text() == f"earlier\n\n{summary(finished)}"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path))
    with pytest.raises(UsageError, match="GITHUB_STEP_SUMMARY"):
        append_step_summary(finished)
