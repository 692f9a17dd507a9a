"""The SDK's typed client, for datasets and `doctor`. Never `Langfuse()`, which takes over the process's tracing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import httpx
from langfuse.api import LangfuseAPI
from langfuse.api.core import ApiError
from pydantic import ValidationError

from tracemine import limits
from tracemine.langfuse_api.client import Client


@contextmanager
def typed_client(client: Client, timeout: float = 60) -> Iterator[LangfuseAPI]:
    """Yield the SDK's client, with its failures put into the words that `client` uses."""
    try:
        with _Punctual(timeout=timeout, headers=client.keys.headers) as http:
            yield LangfuseAPI(
                base_url=client.url, username=client.keys.public_key, password=client.keys.secret_key, httpx_client=http
            )
    except ApiError as error:
        raise client.refused(error.status_code or 500, json.dumps(error.body, default=str).encode()) from None
    except (httpx.RequestError, TimeoutError) as error:
        raise client.unanswered(error) from None
    except ValidationError:
        raise client.not_langfuse() from None


class _Punctual(httpx.Client):
    """A client whose timeout holds for the whole of a request."""

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        return limits.in_time(self.timeout.read or 0, partial(super().send, request, **options))
