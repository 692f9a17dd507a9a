"""Anthropic's API through its SDK. Slow to import, so it is loaded by the first call."""

import inspect
import sys
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar

import anthropic

from tracemine.judge.request import (
    MAX_TOKENS,
    NO_ROUTE,
    OVERDUE,
    UNCONFIRMED,
    CallFailed,
    Completion,
    JudgeStopped,
    Request,
    Unreachable,
    Usage,
    failure,
    in_time,
    note_socket,
    tokens_in,
)

T = TypeVar("T")

_BULK = 10
"""How many timeouts it may take to send a whole batch, or to fetch one."""
_CACHE_MINIMUM = 512
"""Tokens. No model caches a shorter prefix."""
_CLOCK_SKEW = timedelta(minutes=10)
_HTTP = sys.modules[type(anthropic.DEFAULT_CONNECTION_LIMITS).__module__.partition(".")[0]]
"""httpx, or its fork httpx2 in later versions of the SDK, which lets their errors through while it reads a batch."""
_NO_SPANS: dict[str, Any] = dict.fromkeys(
    {"open_telemetry"} & inspect.signature(anthropic.Anthropic).parameters.keys(), False
)
"""The versions that make spans would send them to the user's Langfuse project."""


class Claude:
    def __init__(self, base_url: str, key: str, key_name: str, timeout: float, effort: Mapping[str, str]) -> None:
        self._key, self._key_name, self._timeout, self._effort = key, key_name, timeout, effort
        # An explicit key keeps the SDK from finding credentials of its own. Models does the retrying.
        self._client = anthropic.Anthropic(
            api_key=key,
            base_url=base_url,
            timeout=timeout,
            max_retries=0,
            # A redirect would take the key along to another host.
            http_client=anthropic.DefaultHttpxClient(follow_redirects=False, event_hooks={"response": [note_socket]}),
            **_NO_SPANS,
        )
        # Both are set, since early versions fill the other from the environment and send it too.
        self._client.api_key, self._client.auth_token = (key, None) if key_name == "ANTHROPIC_API_KEY" else (None, key)

    def complete(self, request: Request[Any]) -> Completion:
        # Not messages.create, whose arguments lack output_config in early versions.
        post = partial(self._client.post, "/v1/messages", body=self._params(request), cast_to=anthropic.types.Message)
        return self._call(request.model, lambda: _completion(post(), batch=False))

    def send(self, model: str, body: dict[str, Any]) -> Any:
        """Return the reply to a request that is already in the API's form, as JSON."""
        return self._call(model, lambda: self._client.post("/v1/messages", body=body, cast_to=object))

    def check(self, model: str) -> str:
        def describe() -> str:
            try:
                info = self._client.models.retrieve(model).to_dict(mode="json", warnings=False)
            except anthropic.APIStatusError as error:
                # Anthropic's own 404 is about the model. A gateway's says only that it has no such route.
                if error.status_code in NO_ROUTE and "not_found_error" not in error.response.text:
                    return UNCONFIRMED
                raise
            state, retires = str(info.get("lifecycle") or "listed"), info.get("retires_at")
            return f"{state}, retires {retires!s:.10}" if retires else state

        return self._call(model, describe)

    def submit(self, requests: Mapping[str, Request[Any]]) -> str:
        """Start a batch and return its id."""
        items: list[Any] = [{"custom_id": key, "params": self._params(item)} for key, item in requests.items()]

        def create() -> str:
            try:
                return self._client.messages.batches.create(requests=items).id
            except anthropic.NotFoundError:
                raise JudgeStopped("ANTHROPIC_BASE_URL has no Batch API. Start a new run without --batch.") from None

        return self._call("the Batch API", create, _BULK)

    def batches_like(self, size: int, sent_at: datetime) -> list[str]:
        """Return the batches that may be the one that was sent then, whose id never arrived."""

        def look() -> list[str]:
            found = []
            for batch in self._client.messages.batches.list(limit=100):
                if batch.created_at < sent_at - _CLOCK_SKEW:
                    break
                if batch.created_at < sent_at + _CLOCK_SKEW and sum(dict(batch.request_counts).values()) == size:
                    found.append(batch.id)
            return found

        return self._call("the Batch API", look)

    def results(self, batch_id: str) -> dict[str, Completion | CallFailed] | None:
        """Return what became of each request, or None while the batch runs. One that is gone has no results."""
        batches = self._client.messages.batches

        def download() -> dict[str, Completion | CallFailed] | None:
            try:
                if batches.retrieve(batch_id).processing_status != "ended":
                    return None
                return {item.custom_id: _result(item.result) for item in batches.results(batch_id)}
            except anthropic.NotFoundError:
                return {}

        return self._call("the Batch API", download, _BULK)

    def _params(self, request: Request[Any]) -> dict[str, Any]:
        output: dict[str, Any] = {
            "format": {"type": "json_schema", "schema": anthropic.transform_schema(request.shape)}
        }
        if effort := self._effort.get(request.model):
            output["effort"] = effort
        shared, rest = request.text[: request.shared], request.text[request.shared :]
        content = [_block(shared, request.system + shared)] if shared else []
        return {
            "model": request.model,
            "max_tokens": request.room or MAX_TOKENS,
            "system": [_block(request.system, request.system)],
            "messages": [{"role": "user", "content": [*content, _block(rest)]}],
            "output_config": output,
        }

    def _call(self, model: str, call: Callable[[], T], timeouts: int = 1) -> T:
        try:
            return in_time(self._timeout * timeouts, call)
        except anthropic.APIStatusError as error:
            body = error.response.text.replace(self._key, "[key]")
            raise failure(error.status_code, body, error.response.headers, model, self._key_name) from None
        except (anthropic.APIConnectionError, _HTTP.TransportError) as error:
            if isinstance(error.__cause__ or error, _HTTP.ReadTimeout):
                raise CallFailed(OVERDUE) from None
            host = self._client.base_url.host
            raise Unreachable(f"Cannot reach {host}. Check the network and ANTHROPIC_BASE_URL.") from None
        except (ValueError, AttributeError, TypeError):
            # The SDK does not validate replies, so a gateway's own page surfaces as a missing attribute.
            raise CallFailed("the reply is not from Anthropic's API; check ANTHROPIC_BASE_URL", 200) from None


def _block(text: str, prefix: str = "") -> dict[str, Any]:
    """Return a text block, marked for caching if it ends a prefix that is long enough."""
    mark = {"cache_control": {"type": "ephemeral"}} if tokens_in(prefix) >= _CACHE_MINIMUM else {}
    return {"type": "text", "text": text, **mark}


def _completion(message: anthropic.types.Message, *, batch: bool) -> Completion:
    used = message.usage
    counts = (used.input_tokens, used.output_tokens, used.cache_read_input_tokens, used.cache_creation_input_tokens)
    fresh, output, read, written = (int(tokens or 0) for tokens in counts)
    return Completion(
        model=message.model,
        text="".join(block.text for block in message.content if block.type == "text"),
        usage=Usage(fresh, output, read, written, batch),
        cut_short=None if message.stop_reason == "end_turn" else str(message.stop_reason),
    )


def _result(result: anthropic.types.messages.MessageBatchResult) -> Completion | CallFailed:
    if result.type == "succeeded":
        return _completion(result.message, batch=True)
    kind = result.error.error.type if result.type == "errored" else result.type
    return CallFailed(f"the batch gave {kind}", 400 if kind == "invalid_request_error" else 500)
