"""Langfuse's own typed client, for datasets. Never `Langfuse()`, which would take over the process's tracing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from langfuse.api import LangfuseAPI
from langfuse.api.core import ApiError
from pydantic import ValidationError

from tracemine.config import LangfuseKeys
from tracemine.langfuse_api.client import Client, LangfuseError


@contextmanager
def typed_client(keys: LangfuseKeys, client: Client) -> Iterator[LangfuseAPI]:
    """Yield the SDK's client, with its failures put into the words that `client` uses."""
    try:
        with httpx.Client(timeout=60) as http:
            yield LangfuseAPI(
                base_url=client.url, username=keys.public_key, password=keys.secret_key, httpx_client=http
            )
    except ApiError as error:
        raise client.refused(error.status_code or 500, json.dumps(error.body, default=str).encode(), None) from None
    except httpx.RequestError as error:
        raise client.unanswered(error) from None
    except ValidationError:
        raise LangfuseError(f"{client.url} does not answer as Langfuse does. Check LANGFUSE_BASE_URL.", 200) from None
