"""One call to a model, in the terms that every provider shares."""

import hashlib
import json
import re
import socket
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from tracemine import limits
from tracemine.errors import UnfinishedError
from tracemine.text import excerpt, unfenced

Shape = TypeVar("Shape", bound=BaseModel)

MAX_TOKENS = 8192
"""Thinking counts toward the limit, so it is far above the length of any reply."""

_ABOUT_THIS_INPUT = re.compile(r"too long|context.(length|window|size)|content.(filter|policy|management)", re.I)
_REASONING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_SPEND_CAP = re.compile(r"enforced_spend_limit_reached|insufficient_quota")

T = TypeVar("T")

OVERDUE = "no reply within [judge] timeout"
NO_ROUTE = (404, 405, 501)
UNCONFIRMED = "reached, but it lists no models, so the name and the key are untested"
_sockets: ContextVar[list[socket.socket]] = ContextVar("sockets")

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


class JudgeStopped(UnfinishedError):
    """No further call can succeed: a bad key, an unknown model, a spend cap."""


class CallFailed(Exception):
    """This call failed, and others may not. Without a status, no reply came."""

    def __init__(self, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Unreachable(CallFailed):
    """No connection could be made or kept."""


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:32]


def tokens_in(text: str) -> int:
    """Return a rough count, on the high side for English."""
    return len(text.encode(errors="replace")) // 3


@dataclass(frozen=True)
class Request(Generic[Shape]):
    model: str
    system: str
    text: str
    shape: type[Shape]
    shared: int = 0
    """How many characters at the start of the text the next request will repeat."""
    room: int | None = None
    """The tokens that the reply may take, once the usual limit has proved too few."""

    @property
    def schema(self) -> dict[str, Any]:
        shape: type[BaseModel] = self.shape
        return _schema_of(shape)

    @cached_property
    def tokens(self) -> int:
        return tokens_in(self.system + self.text + json.dumps(self.schema))

    def after(self, completion: "Completion") -> "Request[Shape]":
        """Return the request for a second try, with more room if this reply ran out of it."""
        return replace(self, room=2 * MAX_TOKENS) if completion.cut_short in ("max_tokens", "length") else self


@dataclass(frozen=True)
class Usage:
    input: int = 0
    """Tokens that were neither read from the prompt cache nor written to it."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    batch: bool = False

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


@dataclass(frozen=True)
class Completion:
    model: str
    """The exact id that the provider reports."""
    text: str
    usage: Usage
    cut_short: str | None = None
    """The provider's stop reason, unless the model ended of its own accord."""

    @property
    def json(self) -> str:
        """The text without the reasoning and the code fence that some servers leave around it."""
        return unfenced(_REASONING.sub("", self.text))


def failure(status: int, body: str, headers: Mapping[str, str], model: str, key_name: str) -> Exception:
    """Return the exception for an HTTP error: JudgeStopped if every later call would meet it too."""
    if status == 401:
        return JudgeStopped(f"The key for {model} was refused (HTTP 401). Correct {key_name} and try again.")
    said = f"HTTP {status}: {_message(body)}"
    if status == 404:
        return JudgeStopped(f"No model {model} was found ({said}). Check [judge] in tracemine.toml, and the base URL.")
    if status == 402 or _SPEND_CAP.search(body):
        return JudgeStopped(f"The account cannot pay for {model} ({said}). Raise its spend limit or add credit.")
    if status in (408, 409, 413, 429) or status >= 500 or _ABOUT_THIS_INPUT.search(body):
        wait = re.fullmatch(r"\d+(\.\d+)?", headers.get("retry-after", ""))
        return CallFailed(said, status, float(wait[0]) if wait else None)
    return JudgeStopped(f"{model} cannot be used ({said}). Check the account, and [judge] in tracemine.toml.")


def in_time(seconds: float, call: Callable[[], T]) -> T:
    """Return what the call returns, or raise CallFailed and hang up once the time is over."""
    sockets: list[socket.socket] = []

    def run() -> T:
        _sockets.set(sockets)
        return call()

    try:
        return limits.in_time(seconds, run)
    except TimeoutError:
        for reading in sockets[-1:]:
            with suppress(OSError):
                reading.shutdown(socket.SHUT_RDWR)
        raise CallFailed(OVERDUE) from None


def note_socket(response: Any) -> None:
    """A client's response hook, by which `in_time` knows what to hang up."""
    _sockets.get().append(response.extensions["network_stream"].get_extra_info("socket"))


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


@cache
def _schema_of(shape: type[BaseModel]) -> dict[str, Any]:
    return shape.model_json_schema()


def _message(body: str) -> str:
    try:
        return excerpt(json.loads(body)["error"]["message"], 200)
    except (ValueError, LookupError, TypeError):
        return excerpt(body, 200)
