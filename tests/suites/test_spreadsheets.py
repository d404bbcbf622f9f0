import pytest

from taximeter import (
    Case,
    Turn,
    UsageError,
    expect_max_cost,
    expect_no_tool_calls,
    expect_not,
    expect_not_in_context,
    expect_reply_contains,
    expect_reply_matches,
    expect_tool_call,
    expect_tool_order,
)
from taximeter.textfiles import numbered_lines, read_text

CLEAN = 'name,prompt,reply_contains,max_cost\ncafé,"Who, then?\nSay ""it”.",007,0.01\nnone,Zoë?,N/A,1.5\n'
EXPECTED = [
    Case("café", 'Who, then?\nSay "it”.', (expect_reply_contains("007"), expect_max_cost(0.01))),
    Case("none", "Zoë?", (expect_reply_contains("N/A"), expect_max_cost(1.5))),
]
SEMICOLONS = CLEAN.replace(",", ";").replace("Who;", "Who,").replace("0.01", "0,01").replace("1.5", "1,5")
SAVED_AS = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "semicolons": SEMICOLONS.encode(),
    "sep line": f"sep=;\n{SEMICOLONS}".encode(),
    "title and empty rows": f'Our "evals, May,,,\n,,,\n{CLEAN},,,\n\n'.encode(),
    "header case": CLEAN.replace("name,prompt,reply_contains", "NAME, Prompt ,Reply Contains 2").encode(),
    "text formula": CLEAN.replace("007", '="007"').encode(),
    "two files joined": CLEAN.replace("none,", "\ufeffname,prompt,reply_contains,max_cost\nnone,").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_sheet_reads_the_same_however_it_was_saved(load, form):
    assert load(SAVED_AS[form], "cases.csv").cases == EXPECTED


@pytest.mark.parametrize(
    ("columns", "cells", "checks"),
    [
        ("reply_contains,reply_contains", "a,b", [expect_reply_contains("a"), expect_reply_contains("b")]),
        ("reply_contains,tool_call", '"{""a"": 1}",', [expect_reply_contains('{"a": 1}')]),
        ("reply_contains", "no", [expect_reply_contains("no")]),
        ("reply_matches", "[A-Z]", [expect_reply_matches("[A-Z]")]),
        ("not_in_context", '"{text: memo, agent: b}"', [expect_not_in_context("memo", agent="b")]),
        ("no_tool_calls,no_tool_errors,compaction", "x,FALSE,", [expect_no_tool_calls()]),
        ("no_tool_calls", '"a, b"', [expect_no_tool_calls(["a", "b"])]),
        ("tool_order", "a; b", [expect_tool_order(["a", "b"])]),
        (
            "tool_call",
            '"{""name"": ""t"", ""args"": {""q"": ""\\ud83d\\ude00""}}"',
            [expect_tool_call("t", {"q": "😀"})],
        ),
        ("not,Notes,# owner", "tool_call: t,why,who", [expect_not(expect_tool_call("t"))]),
        ("checks", '"[no_tool_calls, {max_cost: 1}]"', [expect_no_tool_calls(), expect_max_cost(1)]),
    ],
)
def test_cells(load, columns, cells, checks):
    assert list(load(f"name,prompt,{columns}\na,b,{cells}", "cases.csv").cases[0].checks) == checks


def test_the_other_keys_of_a_case_are_columns(load):
    sheet = 'name,turns,tool_call,tags,timeout,known_failing,min_pass_rate\na,"[hi, bye]",t,"x, y",30,TRUE,80%'
    settings = {"tags": ("x", "y"), "timeout": 30, "known_failing": True, "min_pass_rate": 0.8}
    turns = (Turn("hi"), Turn("bye"))
    assert load(sheet, "cases.csv").cases == [Case("a", None, (expect_tool_call("t"),), turns=turns, **settings)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\nname,prompt,reply_contian\na,b,c", "2: unknown column 'reply_contian'; did you mean 'reply_contains'"),
        ("name;promt;tool_call\na;b;c", "1: unknown column 'promt'; did you mean 'prompt'"),
        ("name,prompt,prompt\na,b,c", "1: the column 'prompt' is given twice"),
        ('name,prompt,tool_call\na,"two\nlines",t\nb,c,', "4: 'b' has no checks"),
        ("name,prompt,tool_call\na,Hello, you,t", "2: column 4 has no title"),
        ('name,prompt,tool_call\na,"open,t\nb,c,t', "2: not valid CSV"),
        ("name,prompt,tool_call\na,b,{name: t", "[23]: not valid YAML"),
        ("name,prompt,tool_call\na,b,FALSE", "2: .*checks nothing"),
        ("name,prompt,tool_call", "1: the file has no cases"),
        ("a,b,c", "1: no header"),
        pytest.param("name,prompt" + "," * 20_000, "1: more than the limit of 16,384 columns", id="wide"),
        ("name,prompt\né,ü\n".encode() + b"\xff,x", "3: this line is not valid utf-8"),
        (b"PK\x03\x04", " this is a workbook"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, content, message):
    with pytest.raises(UsageError, match=f"^cases.csv:{message}"):
        load(content, "cases.csv")


def test_jsonl_values_come_with_their_lines(write):
    path = write("log.jsonl", '{"a": "x\u2028y"}\r\n\r\n[2]\r\n'.encode("utf-16"))
    assert list(numbered_lines(read_text(path))) == [(1, '{"a": "x\u2028y"}'), (3, "[2]")]


def test_a_missing_file_suggests_its_neighbour(write):
    write("cases.csv", "x")
    with pytest.raises(UsageError, match=r"case.csv: no such file; did you mean 'cases.csv'"):
        read_text("case.csv")
