"""Any endpoint that speaks OpenAI's chat completions, for models written as openai:NAME."""

import json
import re
from collections.abc import Mapping
from typing import Any

import httpx

from tracemine.judge.request import (
    NO_ROUTE,
    OVERDUE,
    UNCONFIRMED,
    CallFailed,
    Completion,
    Request,
    Unreachable,
    Usage,
    failure,
    in_time,
    note_socket,
    tokens_in,
)
from tracemine.text import decoded

_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete")
_NO_SCHEMAS = re.compile(r"response_format|json_schema")


class OpenAI:
    def __init__(self, base_url: str, key: str, key_name: str, timeout: float, effort: Mapping[str, str]) -> None:
        self._key, self._key_name, self._timeout, self._effort = key, key_name, timeout, effort
        self._schemaless: set[str] = set()
        url = httpx.URL(base_url)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        if key and "api-version" in url.params:
            headers["api-key"] = key  # Azure's deployments take a key only here.
        # Azure's portal gives the whole address of the call, query included.
        base = str(url.copy_with(query=None)).rstrip("/").removesuffix("/chat/completions")
        self._client = httpx.Client(
            base_url=base, params=url.params, headers=headers, timeout=timeout, event_hooks={"response": [note_socket]}
        )

    def complete(self, request: Request[Any]) -> Completion:
        name = request.model.removeprefix("openai:")
        has_schema = request.model not in self._schemaless
        response = self._send("POST", "chat/completions", self._body(request, has_schema=has_schema))
        if response.status_code in (400, 422):
            if has_schema and _NO_SCHEMAS.search(response.text):
                self._schemaless.add(request.model)
                return self.complete(request)
            if request.room:
                raise CallFailed("the reply was cut off, and the server refused to give it more room", 400)
        self._require_success(response, request.model)
        try:
            reply = response.json()
            choice, used = reply["choices"][0], reply.get("usage") or {}
            cached = int((used.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
            stop = "refusal" if choice["message"].get("refusal") else str(choice.get("finish_reason") or "stop").lower()
            text = _text(choice["message"].get("content"))
            # Some servers report no usage, which must not make their calls free of --max-cost.
            sent, written = used.get("prompt_tokens", request.tokens), used.get("completion_tokens", tokens_in(text))
            # Some gateways leave the cached tokens out of the total.
            usage = Usage(int(sent) - cached if int(sent) >= cached else int(sent), int(written), cached)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            raise CallFailed("the reply is not a chat completion; check [judge] openai_base_url", 200) from None
        return Completion(str(reply.get("model") or name), text, usage, None if stop in _FINISHED else stop)

    def send(self, model: str, body: dict[str, Any]) -> Any:
        """Return the reply to a request that is already in the API's form, as JSON."""
        response = self._send("POST", "chat/completions", body)
        self._require_success(response, model)
        return decoded(response.text)

    def check(self, model: str) -> str:
        # Servers differ on how they name and look up one model, but most list them.
        response = self._send("GET", "models")
        if response.status_code in NO_ROUTE:
            return UNCONFIRMED
        self._require_success(response, model)
        is_listed = model.removeprefix("openai:") in response.text
        return "active" if is_listed else "not among the models that the endpoint lists"

    def _body(self, request: Request[Any], *, has_schema: bool) -> dict[str, Any]:
        schema = {"name": request.shape.__name__, "strict": True, "schema": request.schema}
        system = request.system
        if not has_schema:
            system += f"\n\nReply with only a JSON object that satisfies this schema: {json.dumps(request.schema)}"
        body = {
            "model": request.model.removeprefix("openai:"),
            "messages": [{"role": "system", "content": system}, {"role": "user", "content": request.text}],
            "response_format": {"type": "json_schema", "json_schema": schema} if has_schema else None,
            "reasoning_effort": self._effort.get(request.model),
            "max_completion_tokens": request.room,
        }
        return {key: value for key, value in body.items() if value}

    def _send(self, method: str, path: str, body: Any = None) -> httpx.Response:
        try:
            return in_time(self._timeout, lambda: self._client.request(method, path, json=body))
        except httpx.ReadTimeout:
            raise CallFailed(OVERDUE) from None
        except httpx.RequestError:
            host = self._client.base_url.host
            raise Unreachable(f"Cannot reach {host}. Check the network and [judge] openai_base_url.") from None

    def _require_success(self, response: httpx.Response, model: str) -> None:
        if not response.is_success:
            said = response.text.replace(self._key, "[key]") if self._key else response.text
            raise failure(response.status_code, said, response.headers, model, self._key_name)


def _text(content: Any) -> str:
    """Return a message's text, which some servers send as blocks, beside blocks of reasoning."""
    if isinstance(content, list):
        return "".join(block["text"] for block in content if block.get("type") in ("text", "output_text"))
    return str(content or "")
