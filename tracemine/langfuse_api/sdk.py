"""The SDK's typed client, for datasets and `doctor`. Never `Langfuse()`, which takes over the process's tracing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import httpx
from langfuse.api import client as generated
from langfuse.api.core import ApiError
from pydantic import ValidationError, v1
from pydantic.alias_generators import to_camel

from tracemine import limits
from tracemine.langfuse_api.client import Client

if TYPE_CHECKING:
    from langfuse.api import LangfuseAPI

# The agent shares our environment, so the version is the user's choice. 3.x has another name and calling style.
_IS_V3 = not hasattr(generated, "LangfuseAPI")
_UNREADABLE = (ValidationError, v1.ValidationError)


@contextmanager
def typed_client(client: Client, timeout: float = 60) -> Iterator["LangfuseAPI"]:
    """Yield the SDK's client, with its failures put into the words that `client` uses."""
    try:
        with _Punctual(timeout=timeout, headers=client.keys.headers) as http:
            yield getattr(generated, "FernLangfuse" if _IS_V3 else "LangfuseAPI")(
                base_url=client.url, username=client.keys.public_key, password=client.keys.secret_key, httpx_client=http
            )
    except ApiError as error:
        raise client.refused(error.status_code or 500, json.dumps(error.body, default=str).encode()) from None
    except (httpx.RequestError, TimeoutError) as error:
        raise client.unanswered(error) from None
    except _UNREADABLE:
        raise client.not_langfuse() from None


def save_dataset(api: "LangfuseAPI", **fields: Any) -> Any:
    return api.datasets.create(**_arguments(fields))


def save_item(api: "LangfuseAPI", **fields: Any) -> None:
    # The item is saved by then: only the reply is refused, when it is a server's before 3.195 with no mediaReferences.
    with suppress(*_UNREADABLE):
        api.dataset_items.create(**_arguments(fields))


def _arguments(fields: dict[str, Any]) -> dict[str, Any]:
    return {"request": {to_camel(key): value for key, value in fields.items()}} if _IS_V3 else fields


class _Punctual(httpx.Client):
    """A client whose timeout holds for the whole of a request."""

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        return limits.in_time(self.timeout.read or 0, partial(super().send, request, **options))
