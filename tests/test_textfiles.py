import codecs
import stat

import pytest

from taximeter import UsageError
from taximeter.textfiles import read_text, write_atomically

WESTERN = ["K=café", "€5\n", "name,prompt\nx,\u201cquoted\u201d\n", '{"a": "œuvre™"}\n', "ÀÉÎÕÜ"]
UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "cases.csv"


@pytest.mark.parametrize("text", [*WESTERN, "name,prompt\n日本語,😀\n"])
def test_short_files_read_the_same_in_every_encoding(file, text):
    saved = [(mark + text).encode(encoding) for encoding in UNICODE for mark in ("", "\ufeff")]
    for data in saved + ([text.encode("cp1252")] if text in WESTERN else []):
        file.write_bytes(data)
        assert read_text(file) == text, data


@pytest.mark.parametrize(
    "data",
    [
        "é\nü".encode() + b"\xff",
        codecs.BOM_UTF8 + b"a\n\xe9\xe9",
        "\ufeffname\n一 \ud800 x".encode("utf-16-le", "surrogatepass"),
        "name,prompt\n一 \ud800 x".encode("utf-16-le", "surrogatepass"),
        b"name\nab\0cd",
    ],
)
def test_a_damaged_file_is_refused_with_its_line(file, data):
    file.write_bytes(data)
    with pytest.raises(UsageError, match=r"cases\.csv:2: "):
        read_text(file)


def test_a_write_goes_through_a_link_and_keeps_permissions(file, tmp_path):
    file.write_text("old")
    file.chmod(0o600)
    (link := tmp_path / "link").symlink_to(file)
    with write_atomically(link, durable=True) as draft:
        draft.write("new\r\n\ud800")
        assert file.read_text() == "old"
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"new\r\n\\ud800", 0o600)
    assert link.is_symlink()


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    file = tmp_path / "new folder" / "report.json"
    with write_atomically(file) as draft:
        draft.write("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(file) as draft:
        draft.write("new")
        raise KeyboardInterrupt
    assert [(each.name, each.read_text()) for each in file.parent.iterdir()] == [("report.json", "old")]
