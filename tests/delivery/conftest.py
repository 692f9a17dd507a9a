import pytest

from tests.support.pushing import connected, http_agent


@pytest.fixture
def langfuse(monkeypatch):
    with connected(monkeypatch) as fake:
        yield fake


@pytest.fixture
def agent(monkeypatch):
    with http_agent(monkeypatch) as served:
        yield served
