"""How much personal data redaction removes, how much else it keeps, and how fast it is.

python -m benchmarks.redaction [--part development|held-out] [--misses] [FOLDER...]

It reads the labelled data in ../shared, whose README says how a result is judged. The held-out part is a third of the
traces, of the documents and of the prose templates. "With review" is what `promote` does, here with an empty cache.
Given folders in the format of ../shared/redaction/other-products, it scores those alone. One is benchmarks/unseen,
which is model-written and model-labelled. Write no rule from its misses: it is there to say what new data will do.
"""

import argparse
import ast
import gzip
import json
import re
import statistics
import sysconfig
import time
import zlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tracemine.config import RedactSettings
from tracemine.redact import Redactor
from tracemine.text import decoded

SHARED = Path(__file__).parents[2] / "shared"
PERSONAL = ("person", "address", "zip", "phone", "email", "card", "iban", "national_id", "ip", "dob")
OTHER_PERSONAL = (*PERSONAL, "user_id", "record_id", "payment_id", "last_four", "secret", "person_spelt")
IN_WORD = re.compile(r"[A-Za-zÀ-ſ\d]")
GENERIC = r"street|st|avenue|road|drive|lane|suite|apt|unit|box|the|and|corner|רחוב|דירה|خیابان|کوچه|پلاک"


@dataclass
class Tally:
    total: int = 0
    misses: Counter = field(default_factory=Counter)

    def add(self, is_right, what):
        self.total += 1
        self.misses[what] += not is_right

    @property
    def rate(self):
        return 1 - self.misses.total() / self.total

    def __str__(self):
        return f"{self.rate:.2%} of {self.total:,}"


def redacted(document):
    return Redactor(RedactSettings()).redact(document)


def occurrences(value, text):
    """Count the value as a whole word. Compiling a pattern for each value would take most of the benchmark's time."""
    count, start = 0, -1
    while (start := text.find(value, start + 1)) >= 0:
        count += not (start and IN_WORD.match(text, start - 1)) and not IN_WORD.match(text, start + len(value))
    return count


def is_gone(value, kind, text):
    """Say whether no identifying part of the value is left."""
    if kind in ("person", "address"):
        words = [word for word in re.findall(r"\w+", value) if len(word) > (1 if kind == "person" else 2)]
        parts = [word for word in words if not re.fullmatch(GENERIC, word, re.IGNORECASE)]
        spellings = [spelling for part in parts for spelling in (part, part.lower())]
        letters = re.sub(r"\d+", " ", text)
        return not any(occurrences(spelling, letters if spelling.isalpha() else text) for spelling in spellings)
    if kind == "email":
        return value.partition("@")[0].lower() not in text.lower()
    if kind in ("phone", "card", "iban", "national_id"):
        digits, left = re.sub(r"\D", "", value), re.sub(r"[ ().-]", "", text)
        return not any(digits[start : start + 6] in left for start in range(max(1, len(digits) - 5)))
    parts = re.findall(r"\d{4,}", value) if kind in ("user_id", "payment_id") else []
    return not any(occurrences(part, text) for part in (value, *parts))


def in_part(name, part):
    return part is None or (zlib.crc32(name.encode()) % 3 == 0) == (part == "held-out")


def conversations(part=None):
    """Yield the messages and labels of each airline trace."""
    labels = json.loads((SHARED / "redaction/traces.json").read_text(encoding="utf-8"))
    with gzip.open(SHARED / "traces/agent-runs/airline-gpt-4o.jsonl.gz") as lines:
        for row in map(json.loads, lines):
            if row["type"] == "AGENT" and in_part(row["traceId"], part):
                yield decoded(row["input"])["messages"] + decoded(row["output"])["messages"], labels[row["traceId"]]


def said(messages):
    calls = [call["function"]["arguments"] for message in messages for call in message.get("tool_calls") or ()]
    return "\n".join([*(message["content"] or "" for message in messages), *calls])


def measure_traces(traces, *, prose_only=False, reviewed=False):
    gone, kept = Tally(), Tally()
    for messages, labels in traces:
        if prose_only:
            messages = [{"role": m["role"], "content": m["content"]} for m in messages if m["role"] != "tool"]
        result = Redactor(RedactSettings(), reviewed=reviewed).redact(messages)
        before, after = said(messages), said(result)
        for label in labels["must_go"]:
            if not is_gone(label["value"], label["kind"], before):
                gone.add(is_gone(label["value"], label["kind"], after), (label["kind"], label["value"]))
        for label in labels["must_stay"]:
            if count := occurrences(label["value"], before):
                kept.add(occurrences(label["value"], after) >= count, (label["kind"], label["value"]))
        kept.add(result[0] == messages[0], "policy")
    return gone, kept


def without_spans(row, filler):
    text = row["text"]
    for span in sorted(row["spans"], key=lambda span: -span["start"]):
        text = text[: span["start"]] + filler + text[span["end"] :]
    return text


def prose(part=None):
    rows = map(json.loads, (SHARED / "redaction/text.jsonl").read_text(encoding="utf-8").splitlines())
    return [row for row in rows if in_part(without_spans(row, "{}"), part)]


def measure_prose(rows, redact=redacted):
    gone, kept = Tally(), Tally()
    for row in rows:
        after = redact(row["text"])
        for span in row["spans"]:
            if span["kind"] in PERSONAL:
                value = row["text"][span["start"] : span["end"]]
                gone.add(is_gone(value, span["kind"], after), (span["kind"], value))
        left = Counter(re.findall(r"\w+", after))
        for word in re.findall(r"\w+", without_spans(row, " ")):
            left[word] -= 1
            kept.add(left[word] >= 0 or (len(word) == 1 and word in after), word)
    return gone, kept


def other_products(part=None, folder=SHARED / "redaction/other-products"):
    """Yield the messages and labels of each trace from other kinds of product, and each document as one message."""
    labels = json.loads((folder / "traces.json").read_text(encoding="utf-8"))
    with gzip.open(folder / "traces.jsonl.gz") as lines:
        for row in map(json.loads, lines):
            if in_part(row["traceId"], part):
                yield decoded(row["input"])["messages"] + decoded(row["output"])["messages"], labels[row["traceId"]]
    documents = folder / "text.jsonl"
    for row in map(json.loads, documents.read_text(encoding="utf-8").splitlines() if documents.exists() else ()):
        if in_part(row["text"], part):
            spans = {(row["text"][span["start"] : span["end"]], span["kind"]) for span in row["spans"]}
            go = [{"value": value, "kind": kind} for value, kind in spans if kind in OTHER_PERSONAL]
            stay = [{"value": value, "kind": kind} for value, kind in spans if kind not in (*OTHER_PERSONAL, "title")]
            yield [{"role": "user", "content": row["text"]}], {"must_go": go, "must_stay": stay}


def is_left(value, kind, text):
    """As `is_gone`, but in any letter case, inside handles, and without word boundaries where a script has none."""
    if re.search("[\u0600-\u06ff\u3040-\u9fff]", value) and kind == "person":
        return value in text
    if kind in ("phone", "card", "iban", "national_id") and not re.search(r"\d", value):
        return value in text
    is_inside = kind == "person" and len(value) > 4 and value.lower() in text.lower()
    return is_inside or not is_gone(value, kind, text)


def measure_other_products(traces, *, reviewed):
    """Return the values gone or listed, those gone, those kept, and the length of each list."""
    safe, gone, kept, lengths = Tally(), Tally(), Tally(), []
    for messages, labels in traces:
        redactor = Redactor(RedactSettings(), reviewed=reviewed)
        result = redactor.redact(messages)
        listed = redactor.doubts(result) if reviewed else []
        before, after = said(messages), said(result)
        # What a person would leave who replaced all that is listed.
        vetted = after
        for value in sorted({*listed, *" ".join(listed).split()}, key=len, reverse=True):
            vetted = re.sub(rf"(?i)(?<![a-z]){re.escape(value)}(?![a-z])", "~", vetted)
        lengths.append(len(listed))
        for value, kind in ((label["value"], label["kind"]) for label in labels["must_go"]):
            if is_left(value, kind, before):
                gone.add(not is_left(value, kind, after), (kind, value))
                safe.add(not is_left(value, kind, vetted), (kind, value))
        for value, kind in ((label["value"], label["kind"]) for label in labels["must_stay"]):
            if count := before.count(value):
                kept.add(after.count(value) >= count, (kind, value))
    return safe, gone, kept, lengths


def syntax_tree(source):
    """Return the tree with its strings blanked."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            node.value = ""
    return ast.dump(tree)


def changed_trees(number=200):
    """Return the names of the standard library's files whose code redaction changes, of the first so many."""
    library = Path(sysconfig.get_path("stdlib"))
    paths = [*sorted(library.glob("*.py")), *sorted(library.glob("[a-s]*/*.py"))][:number]
    sources = {path.name: path.read_text(encoding="utf-8") for path in paths}
    after = {name: redacted({"role": "tool", "content": source})["content"] for name, source in sources.items()}
    return [name for name, new in after.items() if syntax_tree(new) != syntax_tree(sources[name])]


def speed(documents):
    """Return KB a second of CPU, the best of three passes."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        for document in documents:
            redacted(document)
        seconds.append(time.process_time() - start)
    return sum(len(document.encode()) for document in documents) / 1000 / min(seconds)


def print_other_products(name, traces, misses):
    for reviewed in (True, False):
        safe, gone, kept, lengths = measure_other_products(traces, reviewed=reviewed)
        listed = f"; gone or listed {safe}; median list {statistics.median(lengths):g}, longest {max(lengths)}"
        print(f"{name}, {'with' if reviewed else 'without'} review: gone {gone}; kept {kept}{listed * reviewed}")
        if misses:
            print(f"  left: {list(+safe.misses)}\n  lost: {list(+kept.misses)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=("development", "held-out"))
    parser.add_argument("--misses", action="store_true", help="list the misses, and time nothing")
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    for folder in options.folders:
        print_other_products(folder.name, list(other_products(options.part, folder)), options.misses)
    if options.folders:
        return
    traces, rows = list(conversations(options.part)), prose(options.part)
    results = {
        "Traces": measure_traces(traces),
        "Traces, with review": measure_traces(traces, reviewed=True),
        "Traces without tool JSON": measure_traces(traces, prose_only=True),
        "English prose": measure_prose(row for row in rows if row["lang"] == "en"),
        "Hebrew and Persian prose": measure_prose(row for row in rows if row["lang"] != "en"),
    }
    for name, (gone, kept) in results.items():
        print(f"{name}: gone {gone}; kept {kept}")
        if options.misses:
            print(f"  left: {dict(+gone.misses)}\n  lost: {dict(+kept.misses)}")
    print_other_products("Other products", list(other_products(options.part)), options.misses)
    if not options.misses:
        print(f"Syntax trees changed, of 200 files of the standard library: {changed_trees() or 'none'}")
        lines = {
            "a trace a line": [messages for messages, _ in traces],
            "a message a line": [message for messages, _ in traces for message in messages[1:]],
            "a sentence a line": [{"text": row["text"]} for row in rows],
        }
        for name, values in lines.items():
            print(f"JSONL, {name}: {speed([json.dumps(value, ensure_ascii=False) for value in values]):,.0f} KB/s")


if __name__ == "__main__":
    main()
