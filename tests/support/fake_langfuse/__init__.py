"""A Langfuse on loopback, held to a real server's recorded replies by tests/langfuse_api/test_fake_langfuse.py."""

from tests.support.fake_langfuse import reads, teamwork, writes
from tests.support.fake_langfuse.server import FakeLangfuse, Fault, Request

__all__ = ["FakeLangfuse", "Fault", "Request", "reads", "teamwork", "writes"]
