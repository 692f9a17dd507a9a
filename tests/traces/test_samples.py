"""Real traces and exports from other people's projects, against the labels that come with them."""

import gzip
import json

import pytest

from benchmarks.extraction import misses, sample_files, traces_in
from tests.support import shared

SAMPLES = shared("traces")


@pytest.mark.parametrize("path", sample_files(), ids=lambda path: path.name)
def test_a_sample_reads_as_it_is_labelled(path):
    assert {trace: faults for trace, faults in misses(path).items() if faults} == {}


@pytest.mark.parametrize("name", ["airline-gpt-4o", "airline2-gpt-4.1"])
def test_an_agent_run_gives_back_every_message(name):
    path = SAMPLES / "agent-runs" / f"{name}.jsonl.gz"
    traces = traces_in(path)
    rows = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    for root in (row for row in rows if row["isRootObservation"]):
        told = [message for side in ("input", "output") for message in json.loads(root[side])["messages"]]
        spoken = [message for message in told if message["role"] in ("user", "assistant")]
        assert [(message.content, len(message.tool_calls)) for message in traces[root["traceId"]].messages] == [
            (message.get("content") or None, len(message.get("tool_calls") or ())) for message in spoken
        ]
