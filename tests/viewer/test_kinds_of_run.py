"""The first screen of each kind of run, and where its money went."""

from dataclasses import replace
from decimal import Decimal

import pytest
from viewer.runs import call, eval_run, history_of, session
from viewer.support_runs import audit_run, imported_run, measured_run, support_run

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.savings import Savings
from taximeter.records import Cost, format_dollars

pytestmark = pytest.mark.browser


def test_failures_are_counted_by_check_and_lead_to_their_trials(show, expect):
    page = show(support_run())
    rows = page.locator(".tallies button")
    expect(rows).to_have_text(["tool_call: refund2 of 7 failed", "judge: It is polite1 of 7 failed"])
    rows.last.click()
    expect(page.locator(".case .name")).to_be_in_viewport()
    page.locator(".case .name").click()
    expect(page.locator(".trial-picker")).to_contain_text("Trial 4: fail")


def test_the_bill_is_split_by_content_tool_and_tag(show, expect):
    run = support_run()
    page = show(run)
    for view, row in [("Content", "find_order results"), ("Tool", "track_shipment")]:
        page.get_by_role("radio", name=view).check()
        expect(page.get_by_role("row", name=row)).to_be_visible()
        amounts = page.locator(".bill tbody .amount").all_text_contents()
        assert sum(Decimal(amount[1:]) for amount in amounts) == run.cost.dollars
    page.get_by_role("radio", name="Tag").check()
    expect(page.locator(".bill tbody th[scope=row]")).to_have_text(["refunds", "orders", "(no tag)"])
    expect(page.get_by_role("row", name="orders")).to_contain_text(str(run.cases[0].cost))


def test_a_saving_gives_its_dollars_and_its_fix_and_leads_to_a_call(show, expect):
    run = support_run()
    first = Savings(CostAnalysis.of(run)).findings[0]
    page = show(run)
    saving = page.locator(".saving").first
    saving.locator("summary").click()
    for words in (format_dollars(first.dollars), first.summary, first.detail, first.fix):
        expect(saving).to_contain_text(words)
    assert len({link.bounding_box()["x"] for link in saving.get_by_role("link").all()}) == 1  # one under another
    saving.get_by_role("link").first.click()
    expect(page.locator(".step.selected > .heading")).to_be_in_viewport(ratio=1)


def test_a_run_that_could_not_be_examined_does_not_say_that_there_is_nothing_to_save(show, expect):
    page = show(session([call(system="", gaps=("request",))]))
    expect(page.get_by_text("Found nothing to save in what could be examined.")).to_be_visible()


def test_recent_runs_with_unknown_or_partial_costs_are_marked(show, expect):
    run = replace(eval_run(), variant="haiku")
    now, partial, unknown, measured = history_of(run, 4)
    partial = replace(partial, cost=Cost(Decimal("0.014"), calls=9, unknown=2))
    unknown = replace(unknown, cost=Cost(calls=9, unknown=9))
    page = show(run, history=[now, partial, unknown, replace(measured, measured=True, variant="sonnet")])
    expect(page.locator("#run-name")).to_contain_text("haiku")
    expect(page.locator(".doubt")).to_have_text(["?", "+"])
    for mark in page.locator(".doubt").all():
        expect(mark).to_be_in_viewport(ratio=1)
    assert page.locator("path.partial").get_attribute("d").count("M") == 1
    for words in ("at least $0.014000 · at least $0.001 a trial", "cost unknown", "sonnet"):
        page.locator(".chart").press("ArrowLeft")
        expect(page.locator(".readout")).to_contain_text(words)
    expect(page.locator(".readout")).to_contain_text("measured")
    expect(page.locator(".dot").first).to_have_class("dot plain")


def test_a_run_held_to_no_pass_rate_is_measured_and_not_green(show, expect):
    page = show(measured_run())
    expect(page.get_by_role("heading", name="Measured", exact=True)).to_be_in_viewport(ratio=1)
    expect(page.locator(".banner")).to_contain_text("Trials passed5/7")
    expect(page.locator(".banner")).not_to_contain_text("3 of 3")
    expect(page.locator(".banner.pass, .seal")).to_have_count(0)
    expect(page.locator(".case .pill").first).to_have_text("measured")


@pytest.mark.parametrize("width", [1280, 360])
def test_an_audit_tells_a_crash_from_a_check_and_links_to_its_trials(show, expect, width):
    page = show(audit_run(), width=width)
    expect(page.locator("h1")).to_have_text("2 of 4 sabotages noticed")
    rows = page.locator(".sabotages li")
    expect(rows.first.locator("pre")).to_have_text("- tool_call: search")
    expect(rows.filter(has_text="only by a crash").locator("b")).to_have_text("hide 'calculator'")
    expect(page.locator(".notice")).to_have_text(["not auditable: 'greets'"])
    expect(page.locator(".case .pill").last).to_have_text("not applied")
    pills = page.locator(".pill").evaluate_all("all => all.map(p => [p.offsetHeight, p.scrollWidth - p.clientWidth])")
    assert all(height < 24 and not overflow for height, overflow in pills)
    assert all(row.get_by_role("link").count() for row in rows.all())
    rows.nth(2).get_by_role("link").click()
    expect(page.locator(".case-heading").get_by_text("only by a crash")).to_be_in_viewport(ratio=1)


def test_an_import_claims_no_verdict(show, expect):
    page = show(imported_run())
    expect(page.locator("h1")).to_have_text("2 imported traces")
    for _ in range(2):
        expect(page.locator(".pill, .seal, .error, .mark.pass")).to_have_count(0)
        page.keyboard.press("u")
    expect(page.locator(".step")).to_contain_text("Reply unknown")
    expect(page.locator("#view")).not_to_contain_text("no result was sent")
