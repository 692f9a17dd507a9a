"""Which parts of a text are source code, as opposed to its strings and comments and the prose around it."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from symtable import symtable

SOURCE_FILE = re.compile(r"\.(?:py|[jt]sx?|go|rs|rb|java|kt|cs|cpp|php|sql|sh)\b")
_KEYWORD = re.compile(r"^[ \t]*(?:def|class|import|from|if|for|while|with|try|return|async|[\w.]+ =) ?\b", re.MULTILINE)
_FENCED = re.compile(r"^```\w*\r?\n((?s:.*?))^```", re.MULTILINE)
_STRING = r"""'''(?:[^'\\]++|\\.|'(?!''))*+''' | \"""(?:[^"\\]++|\\.|"(?!""))*+\"""
    | '(?:[^'\\\n]++|\\.)*+' | "(?:[^"\\\n]++|\\.)*+\""""
_IN_PYTHON = re.compile(
    rf"(?=[#'\"fFrR])(?: \#[^\n]* | (?P<formats>\b(?i:r?f|fr))?(?:{_STRING}) )", re.VERBOSE | re.DOTALL
)
_IN_A_LINE = re.compile(rf"(?:\#|//|/\*|--\ ).* | (?P<formats>\bf)?(?:{_STRING}) | [`'\"].*", re.VERBOSE)
_FIELD = re.compile(r"\{[^{}]*\}")
_LINE = re.compile(
    r"""^(?:\ *\d+[:|\t→]?|[+-])?[ \t]*+(?:
        (?:async\ |export\ |default\ |pub\ |public\ |private\ |static\ )*
        (?: (?:def|func|fn|function|class|struct|interface|enum|type|impl)\ [\w(][^\n]*[:{(,]
          | (?:const|let|var)\ [\w{\[][^\n=]*\ =\ .* | (?:import|package|using|use)\ (?:[\w.:*]+;?|[^\n]*["';])
          | from\ [\w.]+\ import\ .* | (?:return|raise|throw|await|assert)\ (?:new\ )?[\w.]+[(\[].* )
        | [\w.]+\ [:+]?=\ (?:new\ |await\ )?[A-Za-z_][\w.]*[(\[].* | [\w.<>\[\]]+(?:\ \w+)?(?:\(|\ =\ ).*[;{]
    )\r?$""",
    re.VERBOSE | re.MULTILINE,
)


def code_in(text: str) -> list[tuple[int, int]]:
    """Return the spans of code, in order: Python as its parser reads it, and elsewhere the lines that plainly are."""
    if "\n" not in text and "(" not in text:
        return []
    if _is_python(text):
        return list(_outside(_IN_PYTHON, text, 0, len(text)))
    blocks = [block.span(1) for block in _FENCED.finditer(text) if _is_python(block[1])] if "```" in text else []
    spans = [span for block in blocks for span in _outside(_IN_PYTHON, text, *block)]
    for line in _LINE.finditer(text):
        if not any(start <= line.start() < end for start, end in blocks):
            spans += _outside(_IN_A_LINE, text, *line.span())
    return sorted(spans)


def parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _is_python(text: str) -> bool:
    """A repr, `name: Emma` and `user = emma@acme.com` parse too, and are data."""
    if re.search(r"\n(?:def|class|import) ", text):
        # No data has these, so it only has to parse, and a table of names takes half the time of a tree.
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
            return bool(symtable(text, "", "exec"))
    tree = parsed(text) if _KEYWORD.search(text) or re.search(r"(?m)^\w+ = [\[({'\"]", text) else None
    statements = [node for node in tree.body if not isinstance(node, ast.Expr | ast.AnnAssign)] if tree else []
    is_setting = (ast.Name, ast.BinOp, ast.Attribute, ast.Constant)
    return any(not (isinstance(node, ast.Assign) and isinstance(node.value, is_setting)) for node in statements)


def _outside(texts: re.Pattern[str], text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for match in texts.finditer(text, start, end):
        yield start, match.end("formats") if match["formats"] else match.start()
        yield from (field.span() for field in _FIELD.finditer(text, *match.span())) if match["formats"] else ()
        start = match.end()
    yield start, end
