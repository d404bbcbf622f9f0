"""A ranked search tool over the user's documents."""

import re
import sqlite3
import threading
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

from taximeter.errors import UsageError
from taximeter.textfiles import read_text

_SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst")
_PASSAGE_CHARACTERS = 1200
_MOST_QUERY_WORDS = 64
# Scripts that are written without spaces are indexed a character at a time.
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff])")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "\u0131": "i"})


def knowledge(
    source: str | PathLike[str] | Sequence[str] | Mapping[str, str], *, results: int = 3, name: str = "search"
) -> Callable[[str], str]:
    """A tool that returns the `results` best passages for a query, each with its source.

    `source` is a folder of Markdown and text files (or one file), a list of texts, or a mapping of names to texts.
    """
    documents = _documents(source)
    passages = [(title, text) for title, document in documents.items() for text in _passages(document)]
    if not passages:
        raise UsageError(f"knowledge: there is no text to search in {source!r}")
    if results < 1:
        raise UsageError("knowledge: results must be at least 1")
    index = _Index(passages)

    def search(query: str) -> str:
        """Search the documents and return the best passages.

        Args:
            query: The words to look for.
        """
        hits = [f"[{title}] {text}" for title, text in index.best(query, results)]
        return "\n\n".join(hits) or "No document matches this query."

    search.__name__ = name
    return search


class _Index:
    def __init__(self, passages: list[tuple[str, str]]) -> None:
        self._passages = passages
        self._lock = threading.Lock()
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute("CREATE VIRTUAL TABLE passages USING fts5(words, tokenize='porter unicode61')")
        rows = ((number, " ".join(_words(f"{title} {text}"))) for number, (title, text) in enumerate(passages))
        self._database.executemany("INSERT INTO passages(rowid, words) VALUES (?, ?)", rows)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return _Index, (self._passages,)

    def best(self, query: str, limit: int) -> list[tuple[str, str]]:
        # Each word is quoted, so nothing in a query is ever FTS5 syntax.
        match = " OR ".join(f'"{word}"' for word in list(dict.fromkeys(_words(query)))[:_MOST_QUERY_WORDS])
        if not match:
            return []
        with self._lock:
            sql = "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rank, rowid LIMIT ?"
            return [self._passages[number] for (number,) in self._database.execute(sql, (match, limit))]


def _words(text: str) -> list[str]:
    decomposed = unicodedata.normalize("NFKD", text.casefold()).translate(_PLAIN_LETTERS)
    plain = "".join(character for character in decomposed if not unicodedata.category(character).startswith("M"))
    return re.findall(r"[^\W_]+", _UNSPACED.sub(r" \1 ", plain))


def _documents(source: str | PathLike[str] | Sequence[str] | Mapping[str, str]) -> Mapping[str, str]:
    if isinstance(source, Mapping):
        return source
    if not isinstance(source, str | PathLike):
        return {f"text {number}": text for number, text in enumerate(source, 1)}
    root = Path(source)
    if root.is_file():
        return {root.name: read_text(root)}
    if not root.is_dir():
        raise UsageError(f"knowledge: {root.absolute()} is not a folder or a file (to search texts, pass a list)")
    files = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.suffix.lower() in _SUFFIXES}
    return {name: read_text(path) for name, path in sorted(files.items()) if path.is_file() and "/." not in f"/{name}"}


def _passages(document: str) -> Iterator[str]:
    """Paragraphs joined up to a passage's length. A Markdown heading starts a new one, and stays with its text."""
    passage = ""
    for paragraph in re.split(r"\n\s*\n|\n(?=#{1,6} )", document.replace("\r\n", "\n")):
        for piece in _pieces(paragraph.strip()):
            has_body = any(line and not line.startswith("#") for line in passage.splitlines())
            if has_body and (piece.startswith("#") or len(passage) + len(piece) > _PASSAGE_CHARACTERS):
                yield passage
                passage = ""
            passage = f"{passage}\n{piece}" if passage else piece
    if passage:
        yield passage


def _pieces(paragraph: str) -> list[str]:
    limit = _PASSAGE_CHARACTERS
    return [piece.strip() for piece in re.findall(rf"(?s).{{1,{limit}}}(?:\s|\Z)|.{{{limit}}}", paragraph)]
