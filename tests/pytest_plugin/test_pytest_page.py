import shlex

from support.markdown import code_blocks
from support.shop import shop_assistant
from typer.testing import CliRunner

from taximeter.cli.app import build_app

PAGE = "pytest.md"


def test_the_examples_pass_and_cost_what_the_page_shows(project, provider):
    provider.respond = shop_assistant
    CliRunner().invoke(build_app(), ["init"])
    for block in code_blocks(PAGE):
        if block.file:
            project.write(block.file, block.text)
    commands = [line for block in code_blocks(PAGE, "sh") for line in block.text.splitlines()]
    outcomes = [project.run(*shlex.split(line, comments=True)[1:]) for line in commands]
    assert [outcome.code for outcome in outcomes] == [0] * len(commands), [each.text for each in outcomes if each.code]
    assert [outcome.counts.split()[0] for outcome in outcomes] == ["5", "1", "1", "4", "5", "5", "5", "5"]
    assert code_blocks(PAGE, "text")[0].text in outcomes[0].text
