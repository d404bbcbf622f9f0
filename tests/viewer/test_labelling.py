import csv
from dataclasses import replace

import pytest
from viewer.runs import run_of, sum_trial
from viewer.support_runs import audit_run, imported_run, support_run

from taximeter.report.html.page import write_html

pytestmark = pytest.mark.browser

DAMAGED = "refunds a damaged order"
FIRST = "#case=refunds+a+damaged+order&trial=1"


def saved(page, folder):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(folder / "labels.csv")
    with (folder / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def add_note(page, text):
    page.keyboard.press("a")
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def go_on(page, expect, words):
    page.keyboard.press("u")
    expect(page.locator(".case-heading")).to_contain_text(words)


def test_labels_and_notes_are_made_by_key_survive_a_reload_and_save_as_csv(show, expect, tmp_path):
    page = show(support_run(), FIRST)
    expect(page.get_by_role("group", name="Your label")).to_be_in_viewport(ratio=1)
    page.keyboard.type("bagood job; just skips a step\n")  # the note's letters are not shortcuts
    go_on(page, expect, "Trial 2")
    page.keyboard.type("bg")
    go_on(page, expect, "Trial 3")
    page.keyboard.type("gg")
    add_note(page, 'Zürich, "later"\nor never')
    page.reload()
    expect(page.get_by_role("textbox", name="Note")).to_have_value('Zürich, "later"\nor never')
    expect(page.locator(".progress")).to_have_text("2 of 7 labelled")
    expect(page.get_by_role("link", name="Trial 1: pass, labelled bad")).to_be_visible()
    assert saved(page, tmp_path) == [
        ["name", "trial", "label", "note"],
        [DAMAGED, "1", "fail", "good job; just skips a step"],
        [DAMAGED, "2", "pass", ""],
        [DAMAGED, "3", "", 'Zürich, "later"\nor never'],
    ]


def test_no_cell_can_be_taken_for_a_formula(show, expect, tmp_path):
    notes = ["=1+1", "+1", "-1", "@a", " =1", "\t1", "'=1", "'tis fine", "a=1"]
    page = show(run_of(*map(sum_trial, range(1, 11)), name="=SUM(A1)"))
    for number, note in enumerate(notes, 1):
        go_on(page, expect, f"Trial {number}:")
        page.keyboard.press("g")
        add_note(page, note)
    rows = saved(page, tmp_path)[1:]
    assert {row[0] for row in rows} == {"'=SUM(A1)"}
    assert [row[3] for row in rows] == [f"'{note}" for note in notes[:-2]] + notes[-2:]


def test_a_key_that_overtakes_the_change_of_page_labels_the_new_trial(show, expect):
    page = show(support_run(), FIRST)
    press = "key => document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    page.evaluate(f"['u', 'b'].forEach({press})")
    expect(page.get_by_role("link", name="labelled bad")).to_have_attribute("title", "Trial 2: fail, labelled bad")


def test_labels_stay_with_their_run_when_the_file_is_rewritten(show, expect, tmp_path):
    run = support_run()
    page = show(run, FIRST)
    page.keyboard.press("g")
    for shown, labelled in [(replace(run, id="0ther000"), 0), (replace(run, started_at=0), 0), (run, 1)]:
        write_html(shown, tmp_path / "run.html")
        page.reload()
        expect(page.locator(".progress")).to_have_text(f"{labelled} of 7 labelled")


def test_filters_show_the_unlabelled_and_the_disagreements(show, expect):
    page = show(support_run(), "#case=refunds+a+late+order&trial=1")
    page.keyboard.press("g")
    go_on(page, expect, "Trial 2")
    page.keyboard.press("b")
    expect(page.locator(".dock")).to_contain_text("disagrees with the checks")
    page.keyboard.press("Escape")
    expect(page.locator(".labels-line")).to_contain_text("2 of 7 labelled · 1 disagreement")
    page.get_by_role("radio", name="Disagreements").check()
    expect(page.locator(".case .name")).to_have_text(["refunds a late order"])
    assert page.locator(".case .name").get_attribute("href").endswith("trial=2")
    page.get_by_role("radio", name="Unlabelled").check()
    page.get_by_role("link", name="finds an order").click()
    page.get_by_role("button", name="Good").click()
    page.go_back()
    expect(page.locator(".case .name")).to_have_text([DAMAGED])


def test_notes_are_listed_under_their_cases_and_lead_to_their_trials(show, expect):
    page = show(support_run(), FIRST.replace("=1", "=3"))
    page.keyboard.type("baForgot the shipping\n")
    page.keyboard.press("Escape")
    expect(page.locator(".notes-made li")).to_have_text(["Trial 3 · bad Forgot the shipping"])
    page.locator(".notes-made a").click()
    expect(page.locator(".trial-picker")).to_contain_text("Trial 3")


def test_a_browser_that_keeps_nothing_says_so_and_still_saves(show, expect, tmp_path):
    page = show(imported_run(), "#case=trace+7f3a")
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full') } }")
    page.keyboard.press("b")
    expect(page.locator(".progress")).to_have_text("this browser keeps no labels: save them1 of 2 labelled")
    assert saved(page, tmp_path)[1] == ["trace 7f3a", "1", "fail", ""]


def test_sabotaged_trials_take_no_labels(show, expect):
    page = show(audit_run())
    page.locator(".case .name").first.click()
    expect(page.locator(".conversation")).to_be_visible()
    expect(page.locator(".dock")).to_have_count(0)
