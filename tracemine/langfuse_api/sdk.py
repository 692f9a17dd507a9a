"""The SDK's typed client, for datasets and `doctor`. Never `Langfuse()`, which takes over the process's tracing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from langfuse.api import LangfuseAPI
from langfuse.api.core import ApiError
from pydantic import ValidationError

from tracemine.config import LangfuseKeys
from tracemine.langfuse_api.client import Client


@contextmanager
def typed_client(keys: LangfuseKeys, client: Client, timeout: float = 60) -> Iterator[LangfuseAPI]:
    """Yield the SDK's client, with its failures put into the words that `client` uses."""
    try:
        with httpx.Client(timeout=timeout) as http:
            yield LangfuseAPI(
                base_url=client.url, username=keys.public_key, password=keys.secret_key, httpx_client=http
            )
    except ApiError as error:
        raise client.refused(error.status_code or 500, json.dumps(error.body, default=str).encode()) from None
    except httpx.RequestError as error:
        raise client.unanswered(error) from None
    except ValidationError:
        raise client.not_langfuse() from None
