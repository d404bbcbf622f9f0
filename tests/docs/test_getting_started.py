import shlex
from pathlib import Path

from support.markdown import code_blocks
from support.provider import Reply
from support.shop import shop_assistant
from typer.testing import CliRunner

from taximeter.cli.app import build_app

PAGE = "getting-started.md"
CHAT, FAILURE = (block.text for block in code_blocks(PAGE, "text"))


def taximeter(*arguments):
    typed = CHAT.replace("you> ", "") if arguments[0] == "chat" else None
    return CliRunner().invoke(build_app(), arguments, input=typed, catch_exceptions=False)


def add_the_spreadsheet():
    Path("cases.csv").write_text(code_blocks(PAGE, "csv")[0].text)
    Path("suite.yaml").write_text(Path("suite.yaml").read_text().replace("# - cases.csv", "- cases.csv"))


def test_following_the_page_gives_twenty_cases_that_replay(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    provider.respond = shop_assistant
    shell, totals = {"cd": monkeypatch.chdir, "export": lambda setting: None}, []
    for block in code_blocks(PAGE):
        if block.file:
            Path(block.file).write_text(block.text)
        if block.language == "csv":
            add_the_spreadsheet()
        for line in block.text.splitlines() if block.language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            if program in shell:
                shell[program](*arguments)
                continue
            sent, result = len(provider.requests), taximeter(*arguments)
            assert result.exit_code == 0, f"{line}\n{result.output}"
            if arguments[0] == "eval":
                totals.append((result.output.splitlines()[-1].split()[1], len(provider.requests) > sent))
    live = ["5/5", "20/20", "7/7", "1/1", "1/1", "20/20"]
    assert totals == [*((total, True) for total in live), ("20/20", False)]


def test_the_failure_is_shown_as_it_is_printed(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    taximeter("init")
    add_the_spreadsheet()
    provider.script(Reply(tools=[("refund", {"order_id": "A-200"})]), "It was damaged, so I have refunded it.")
    result = taximeter("eval", "suite.yaml", "-k", "damaged order")
    assert result.exit_code == 1
    assert FAILURE in result.output, result.output
