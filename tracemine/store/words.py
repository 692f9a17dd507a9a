"""Text and queries in the form that the FTS5 index compares.

SQLite's tokenizer folds case and Latin accents and splits at spaces and punctuation. That is not enough for scripts
with no spaces, optional vowel marks, or particles written as part of the next word.
"""

import re
import sqlite3
import unicodedata
from collections.abc import Sequence
from contextlib import closing

from pydantic_core import to_json

from tracemine.models.trace import Trace

_HEBREW, _ARABIC = "\u0590-\u05ff", "\u0600-\u06ff"
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: each character is a word, and a query is a run of them.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_SPECIAL = re.compile(f"([{_UNSPACED}]+)|[{_HEBREW}{_ARABIC}\u200c]+")

_VOWEL_MARKS = [code for code in range(0x590, 0x700) if unicodedata.category(chr(code)) == "Mn"]
_SPELLINGS = {
    **dict.fromkeys([*_VOWEL_MARKS, ord("\N{ARABIC TATWEEL}"), ord("\N{ZERO WIDTH NON-JOINER}")]),
    **str.maketrans("ךםןףץ", "כמנפצ"),
    **str.maketrans("يىكآأإ", "ییکااا"),
    **str.maketrans("۰۱۲۳۴۵۶۷۸۹٠١٢٣٤٥٦٧٨٩", "0123456789" * 2),
}
_PARTICLES = {
    _HEBREW: [a + b for a in ("", "ו", "ש", "וש", "כש") for b in ("", "ה", "ב", "ל", "כ", "מ", "מה")],
    _ARABIC: [a + b for a in ("", "و", "ف") for b in ("", "ال", "ب", "بال", "ل", "لل")] + ["می", "نمی", "ن"],
}
_SHORTEST_PREFIX = 2


def words(trace: Trace) -> str:
    """Return all that a search can find in a trace. The system prompt is left out, since every trace has it."""
    parts = [trace.id, trace.name, trace.user_id, trace.session_id, trace.release, *trace.tags, *trace.errors]
    for message in trace.messages:
        parts.append(message.content)
        for call in message.tool_calls:
            parts += (call.name, call.error, _unescaped(to_json((call.args, call.result), fallback=str).decode()))
    # SQLite's JSON functions end a string at a NUL.
    return _folded("\n".join(filter(None, parts)).replace("\0", " "))


def query(text: str) -> str:
    """Return an FTS5 query for every word and "quoted phrase" in the text. None of the text acts as an operator."""
    terms = []
    for phrase, word in re.findall(r'"([^"]*)"|([^\s"]+)', text.replace("\0", " ")):
        term = _folded((phrase or word).encode(errors="replace").decode()).replace('"', " ").strip()
        if re.search(r"[^\W_]", term):
            star = "*" if word and len(term) >= _SHORTEST_PREFIX else ""
            particles = next((found for script, found in _PARTICLES.items() if re.match(f"[{script}]", term)), [""])
            terms.append("(" + " OR ".join(f'"{particle}{term}"{star}' for particle in particles) + ")")
    return " AND ".join(terms)


def search(remarks: Sequence[tuple[str, str]], text: str) -> list[str]:
    """Return the ids of the (id, remark) pairs that match, by the same rules as the cache's index."""
    if not (remarks and (wanted := query(text))):
        return []
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(
            "CREATE VIRTUAL TABLE said USING fts5 (id UNINDEXED, words, tokenize='unicode61 remove_diacritics 2')"
        )
        db.executemany("INSERT INTO said VALUES (?, ?)", ((key, _folded(remark)) for key, remark in remarks))
        return [key for (key,) in db.execute("SELECT id FROM said WHERE said MATCH ?", (wanted,))]


def _unescaped(json: str) -> str:
    # Left alone, the n of an escaped newline would become the first letter of the next word.
    return re.sub(r"\\.", " ", json)


def _folded(text: str) -> str:
    if text.isascii():
        return text
    return _SPECIAL.sub(
        lambda run: f" {' '.join(run[0])} " if run[1] else run[0].translate(_SPELLINGS),
        unicodedata.normalize("NFKC", text),
    )
