import os

import pytest

from taximeter.errors import UsageError
from taximeter.report.files import check_writable, open_report


def write(path, text):
    with open_report(path) as file:
        file.write(text)


def test_parent_folders_are_made_by_writing_and_not_by_checking(tmp_path):
    path = tmp_path / "a" / "b" / "report.md"
    check_writable(path)
    assert not (tmp_path / "a").exists()
    write(path, "é")
    assert path.read_bytes() == "é".encode()


def test_a_failed_write_keeps_the_old_report_and_leaves_nothing_behind(tmp_path):
    write(tmp_path / "report", "old")
    with pytest.raises(KeyboardInterrupt), open_report(tmp_path / "report") as file:
        file.write("half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"report": "old"}


def test_a_link_and_a_private_mode_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write(link, "new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write(tmp_path / "pipe", "through")
    assert os.read(reader, 100) == b"through"
    os.close(reader)


def test_a_dash_is_stdout_which_stays_open(capsys):
    write("-", "é")
    print("after")
    assert capsys.readouterr().out == "éafter\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [(".", "it is a folder"), ("new/", "names a folder"), ("file/report", "is not a folder"), ("x" * 300, "too long")],
)
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=cause):
        check_writable(f"{tmp_path}/{name}")
