import pytest
from hypothesis import given
from hypothesis import strategies as st

from taximeter import UsageError, knowledge

SEARCH = knowledge(
    {"people": "Zoë Müller founded the café in Łódź.", "prices": "A coffee costs 3.", "cn": "公司位于北京"}
)


@pytest.mark.parametrize("query", ["zoe muller", "CAFÉ", "lodz", "who was the founding person?"])
def test_accents_case_and_word_endings_do_not_matter(query):
    assert SEARCH(query).startswith("[people] Zoë")


def test_scripts_without_spaces_are_searchable():
    assert SEARCH("北京").startswith("[cn]")


@given(st.text() | st.sampled_from(['"', "a OR", "NEAR(", "words:x", "*", "'; DROP TABLE passages", "\0", "\ud800"]))
def test_any_query_is_safe(query):
    assert SEARCH(query).startswith(("[", "No document"))


def test_a_folder_is_ranked_by_passage_and_names_its_sources(tmp_path):
    (tmp_path / "hr").mkdir()
    (tmp_path / "hr/policy.MD").write_text(
        "# Leave\n\nHolidays are 25 days.\n\n# Pay\n\nPay day is the 25th.", "utf-16"
    )
    (tmp_path / "notes.txt").write_bytes("Holiday party at the café. ".encode("cp1252") + b"filler " * 100)
    (tmp_path / "image.png").write_bytes(b"holidays")
    hits = knowledge(tmp_path)("holidays").split("\n\n")
    assert hits[0] == "[hr/policy.MD] # Leave\nHolidays are 25 days."
    assert [hit[:37] for hit in hits[1:]] == ["[notes.txt] Holiday party at the café"]


def test_a_long_paragraph_is_split_and_nothing_is_lost():
    search = knowledge([" ".join(f"word{n}" for n in range(2000))], results=1)
    assert all(f"word{n}" in search(f"word{n}") and len(search(f"word{n}")) < 1300 for n in (0, 999, 1999))


def test_a_missing_or_empty_folder_is_refused(tmp_path):
    with pytest.raises(UsageError, match="is not a folder"):
        knowledge(tmp_path / "docs")
    with pytest.raises(UsageError, match="no text to search"):
        knowledge(tmp_path)
