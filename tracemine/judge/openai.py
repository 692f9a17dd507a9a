"""Any endpoint that speaks OpenAI's chat completions, for models written as openai:NAME."""

from collections.abc import Mapping
from typing import Any

import httpx

from tracemine.judge.request import (
    OVERDUE,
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


class OpenAI:
    def __init__(self, base_url: str, key: str, key_name: str, timeout: float, effort: Mapping[str, str]) -> None:
        self._key, self._key_name, self._timeout, self._effort = key, key_name, timeout, effort
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._client = httpx.Client(
            base_url=base_url, headers=headers, timeout=timeout, event_hooks={"response": [note_socket]}
        )

    def complete(self, request: Request[Any]) -> Completion:
        name = request.model.removeprefix("openai:")
        schema = {"name": request.shape.__name__, "strict": True, "schema": request.schema}
        body: dict[str, Any] = {
            "model": name,
            "messages": [{"role": "system", "content": request.system}, {"role": "user", "content": request.text}],
            "response_format": {"type": "json_schema", "json_schema": schema},
        }
        if effort := self._effort.get(request.model):
            body["reasoning_effort"] = effort
        response = self._send("POST", "chat/completions", request.model, body)
        try:
            reply = response.json()
            choice, used = reply["choices"][0], reply.get("usage") or {}
            cached = int((used.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
            stop = "refusal" if choice["message"].get("refusal") else str(choice["finish_reason"])
            text = str(choice["message"].get("content") or "")
            # Some servers report no usage, which must not make their calls free of --max-cost.
            sent, written = used.get("prompt_tokens", request.tokens), used.get("completion_tokens", tokens_in(text))
            # Some gateways leave the cached tokens out of the total.
            usage = Usage(int(sent) - cached if int(sent) >= cached else int(sent), int(written), cached)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            raise CallFailed("the reply is not a chat completion; check [judge] openai_base_url", 200) from None
        return Completion(str(reply.get("model") or name), text, usage, None if stop == "stop" else stop)

    def send(self, model: str, body: dict[str, Any]) -> Any:
        """Return the reply to a request that is already in the API's form, as JSON."""
        return decoded(self._send("POST", "chat/completions", model, body).text)

    def check(self, model: str) -> str:
        # Servers differ on how they name and look up one model, but all list them.
        listed = self._send("GET", "models", model).text
        return "active" if model.removeprefix("openai:") in listed else "not among the models that the endpoint lists"

    def _send(self, method: str, path: str, model: str, body: Any = None) -> httpx.Response:
        try:
            response = in_time(self._timeout, lambda: self._client.request(method, path, json=body))
        except httpx.ReadTimeout:
            raise CallFailed(OVERDUE) from None
        except httpx.RequestError:
            host = self._client.base_url.host
            raise Unreachable(f"Cannot reach {host}. Check the network and [judge] openai_base_url.") from None
        if not response.is_success:
            said = response.text.replace(self._key, "[key]") if self._key else response.text
            raise failure(response.status_code, said, response.headers, model, self._key_name)
        return response
