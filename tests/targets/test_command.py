import subprocess
from pathlib import Path

import pytest

from taximeter.targets.command import command_line


def suite(command, **keys):
    case = {"name": "one", "prompt": "hi", "unmetered": True, "checks": [{"reply_contains": "ok"}]}
    return {"command": command, "cases": [case], **keys}


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("yes ok", "10 MB to stdout"),
        ("echo ok; head -c 100000000 /dev/zero", "10 MB to stdout"),
        ("echo ok; yes >&2", "50 MB to stderr"),
    ],
)
def test_output_past_the_limit_fails_the_trial(evaluate, command, limit):
    run = evaluate(suite(command))
    assert (run.code, f"wrote more than {limit}" in run.output) == (1, True)
    assert Path("out.json").stat().st_size < 50_000


def test_a_long_reply_is_whole_though_a_helper_holds_the_pipes(evaluate):
    run = evaluate(suite("sleep 60 & yes | head -c 300000; echo ok"))
    assert (run.code, run.trials[0]["reply"]) == (0, "y\n" * 150_000 + "ok")


def test_a_fixtures_mapping_is_in_the_environment(evaluate):
    Path("command_world.py").write_text(
        "import pathlib\ndef make(): return {'A': 'ok $HOME', 'B': pathlib.Path('x'), 'C': 3, 'D': object()}"
    )
    run = evaluate(suite('echo "$A|$B|$C|$D"', fixture="command_world.py:make"))
    assert (run.code, run.trials[0]["reply"]) == (0, "ok $HOME|x|3|")


@pytest.mark.parametrize("placeholder", ["{model}", '"{model}"', "'{model}'"])
def test_a_value_is_one_word_of_text_also_where_the_command_quotes_it(evaluate, placeholder):
    run = evaluate(suite(f"printf '[%s]' {placeholder}"), "--model", "ok $(echo it's)")
    assert run.trials[0]["reply"] == "[ok $(echo it's)]"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ('"be {tone} now"', "[be @ now]"),
        ("'be {tone}, {tone}'", "[be @, @]"),
        ('"it\'s" {tone} "isn\'t"', "[it's][@][isn't]"),
        ('\\"{tone} "\\"{tone}"', '["@]["@]'),
        ('"$(printf %s {tone}) {tone}"', "[@ @]"),
        ('"$(printf %s "{tone}")"', "[@]"),
        ("a # it's\nprintf '[%s]' {tone}", "[a][@]"),
    ],
)
def test_a_value_is_text_in_the_midst_of_other_quoted_words(words, expected):
    value = 'very "terse" $(echo it\'s)'
    line = command_line(f"printf '[%s]' {words}", None, {"tone": value})
    assert subprocess.check_output(line, shell=True, text=True) == expected.replace("@", value)
