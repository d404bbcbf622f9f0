"""Pages of runs that the commands really made, where the page relies on what another part writes."""

import json
from pathlib import Path

import pytest
from importers.samples import CHAT, otlp, span, write
from support.provider import Reply
from typer.testing import CliRunner

from taximeter.cli.app import build_app
from taximeter.grade.labels import read_labels
from taximeter.store.reader import Store

pytestmark = pytest.mark.browser


@pytest.fixture
def taximeter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("suite.yaml").write_text("checks: [{reply_contains: 'yes'}]\n", encoding="utf-8")
    return lambda *words, **more: CliRunner().invoke(build_app(), words, catch_exceptions=False, **more)


@pytest.fixture
def grade(taximeter):
    """Grades transcripts, each a name and its messages, and gives the stored run."""

    def run(transcripts, *flags):
        lines = (json.dumps({"name": name, "messages": messages}) for name, messages in transcripts)
        Path("logs.jsonl").write_text("\n".join(lines), encoding="utf-8")
        taximeter("grade", "suite.yaml", "logs.jsonl", *flags)
        return Store.open().load()

    return run


def said(*texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


def save_labels(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save labels").click()
    download.value.save_as(labels := Path("labels.csv").resolve())
    return labels


def agreement():
    cells = json.loads(Path("report.json").read_text(encoding="utf-8"))["agreement"]
    return [cells[cell] for cell in ("tp", "fn", "fp", "tn")]


def test_saved_labels_are_what_grade_reads(show, expect, grade):
    name, note = "=Zürich, 'east'", '-1; "wrong"\nagain'
    transcripts = [(name, said("Well?", reply)) for reply in ("no", "yes", "yes", "yes")]
    page = show(grade(transcripts))
    for number, keys in enumerate(["b", "b", "g", ""], 1):
        page.keyboard.press("u")
        expect(page.locator(".trial-picker")).to_contain_text(f"Trial {number}:")
        page.keyboard.type(keys)
        page.get_by_role("textbox", name="Note").fill(note)
        page.keyboard.press("Escape")
    labels = save_labels(page)
    expected = [(name, 1, False, note), (name, 2, False, note), (name, 3, True, note)]
    assert [(label.name, label.trial, label.passed, label.note) for label in read_labels(labels)] == expected
    grade(transcripts, "--labels", "labels.csv", "--json", "report.json")
    assert agreement() == [1, 0, 1, 1]


def test_imported_traces_are_read_labelled_and_then_graded_with_those_labels(show, expect, taximeter):
    def exchange(number, reply):
        asked, got = ([{"role": role, "parts": [{"type": "text", "content": text}]}] for role, text in reply.items())
        texts = {"gen_ai.input.messages": asked, "gen_ai.output.messages": got}
        return span(number, CHAT | texts, trace=f"{number}" * 32)

    replies = ("**yes**", "no", "yes, but rudely")
    write(otlp(*(exchange(n, {"user": f"Question {n}", "assistant": text}) for n, text in enumerate(replies, 1))))
    taximeter("import", "traces.json")
    taximeter("view", "--no-open", "-o", "run.html")
    page = show(None)
    expect(page.locator(".case p")).to_have_text(["Question 1", "Question 2", "Question 3"])
    for key, reply in zip("gbb", ("yes", *replies[1:]), strict=True):
        page.keyboard.press("u")
        expect(page.locator(".markdown")).to_have_text(reply)
        page.keyboard.press(key)
    save_labels(page)
    taximeter("grade", "suite.yaml", "last", "--labels", "labels.csv", "--json", "report.json")
    assert agreement() == [1, 0, 1, 1]


def test_a_complaint_that_cuts_a_judges_reason_or_a_reply_leads_to_the_whole(show, expect, grade, provider):
    reply, reason = (" ".join(f'"{word} {n}"\n' for n in range(80)) for word in ("Zürich", "fault"))
    provider.respond = lambda seen: json.dumps({"reason": reason, "verdict": "fail"})
    Path("suite.yaml").write_text("checks: [{reply_contains: 'yes'}, {judge: It is polite}]\n", encoding="utf-8")
    page = show(grade([("a", said("Well?", reply))]), "#case=a")
    expect(page.locator(".context")).to_have_count(0)  # only the judge has tokens
    for number, middle in [(1, "Zürich 40"), (2, "fault 40")]:
        expect(page.locator(".checks")).not_to_contain_text(middle)
        page.get_by_role("button", name=f"Read it whole in call {number}").click()
        whole = page.locator(f"#call-{number} .markdown")
        expect(whole).to_be_in_viewport()
        expect(whole).to_contain_text(middle)


def test_a_last_message_with_no_answer_is_shown_and_searchable(show, expect, grade):
    page = show(grade([("a", said("Well?", "no", "Then cancel my kumquats.")), ("b", said("Well?", "yes"))]))
    page.get_by_role("searchbox").fill("kumquats")
    page.locator(".case .name").click()
    expect(page.locator(".speech.user mark")).to_be_in_viewport(ratio=1)
    expect(page.locator(".speech.silent")).to_contain_text("The transcript has no answer to this.")
    expect(page.locator(".turn").first.locator(".complaint")).to_have_count(1)


def test_a_graded_transcript_claims_no_timing_or_replay_and_says_once_that_its_cost_is_unknown(show, expect, grade):
    page = show(grade([("a", said("Well?", "no", "Sure?", "yes", "Really?", "yes"))]))
    expect(page.locator(".figures dt")).to_have_text(["Cost", "Trials passed"])
    page.locator(".case .name").click()
    expect(page.locator(".step")).to_have_count(3)
    text = page.locator("#view").inner_text()
    assert text.count("unknown") == 1
    page.locator("#call-1 summary").click()
    expect(page.locator(".facts")).to_be_visible()
    for words in (" ms", "replayed", "Timeline", "HTTP"):
        expect(page.locator("#view")).not_to_contain_text(words)


def test_a_minimum_pass_rate_of_0_reads_measured(show, expect, grade):
    page = show(grade([("a", said("Well?", "no")), ("b", said("Well?", "yes"))], "--min-pass-rate", "0"))
    expect(page.locator("h1")).to_have_text("Measured")


def test_a_case_that_fails_in_two_ways_opens_on_the_trial_that_its_diagnosis_describes(show, expect, grade):
    def using(tool, reply):
        asked = {"id": "1", "type": "function", "function": {"name": tool, "arguments": "{}"}}
        steps = [{"role": "assistant", "tool_calls": [asked]}, {"role": "tool", "tool_call_id": "1", "content": "ok"}]
        return "a", [*said("Well?"), *steps, {"role": "assistant", "content": reply}]

    page = show(grade([using("shred", "no"), using("find", "yes"), using("guess", "no"), using("guess", "no")]))
    page.locator(".case .name").click()
    expect(page.locator(".diagnosis")).to_contain_text("guess")
    expect(page.locator(".tool-name")).to_have_text("guess")
    page.get_by_role("link", name="Trial 1: fail").click()
    expect(page.locator(".changes").get_by_role("link", name="trial 3")).to_be_in_viewport()


def test_after_new_in_a_chat_an_earlier_compaction_saves_nothing_more(show, expect, taximeter, provider):
    agent = "from taximeter import Agent\nagent = Agent(model='anthropic:claude-haiku-4-5', compact_at=2000)\n"
    Path("compacting.py").write_text(agent, encoding="utf-8")
    # The third call is the compactor's, and only the fourth is 1,500 tokens shorter for it.
    provider.script(*(Reply("Noted.", input_tokens=tokens) for tokens in (900, 2100, 900, 600, 300, 400)))
    taximeter("chat", "compacting.py:agent", "--html", "run.html", input="One\nTwo\nThree\n/new\nFour\nFive\n")
    page = show(None)
    expect(page.locator(".step .agent")).to_have_text(["main", "main", "compactor", "main", "main", "main"])
    expect(page.get_by_text("Compaction saved about 1.5K input tokens")).to_be_in_viewport(ratio=1)
