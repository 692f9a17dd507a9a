"""Telling that a server dropped part of a request, as Ollama does without a word when it exceeds the context."""

import re
import zlib
from typing import Any

from tracemine.judge.request import Request, Usage

_SMALLEST_CONTEXT = 500
"""A count below this is no context window, but a server that counts nothing or leaves out what it had cached."""

_HAN = "\u3400-\u9fff"
_NO_WORD = r"\s!-&(-/:-@\[-`{-~\u2000-\u2bff\u3000-\u303f\uff00-\uff20"
# A tokenizer splits at spaces and punctuation first, and has few tokens longer than these.
_PIECE = re.compile(rf"[{_HAN}]{{1,4}}|[A-Za-z]{{13,24}}|[^{_HAN}{_NO_WORD}]{{1,12}}")
_FILLING = re.compile(r"\\.|(.)\1{2,}")
"""Escapes, and runs of one character, of which a token may hold dozens."""
_TOKENS_A_PIECE = 0.55
_PACKED_BYTES_A_TOKEN = 6
"""A token is one of at most a few hundred thousand, so in any script it stands for little compressed text."""


def truncation(request: Request[Any], usage: Usage) -> str | None:
    """Return the fault, if the server counted fewer tokens than any tokenizer could make of the request."""
    text, read = request.system + request.text, usage.prompt
    if not _SMALLEST_CONTEXT <= read < len(text):
        return None
    sent = text.encode(errors="replace")
    pieces = len(_PIECE.findall(_FILLING.sub(" ", text)))
    # A count that is exactly the size of a usual window gets no benefit of the doubt.
    fewest = pieces if read.bit_count() == 1 else pieces * _TOKENS_A_PIECE
    if read >= max(fewest, len(zlib.compress(sent)) / _PACKED_BYTES_A_TOKEN):
        return None
    return (
        f"the server read only {read:,} tokens of {len(sent) // 1000:,} KB, so it cut the input; "
        "give the model a longer context (OLLAMA_CONTEXT_LENGTH in Ollama), or choose another"
    )
