"""A case of over 200 KB holds its data as JSON, and must come through every command unchanged."""

import json
from pathlib import Path

from tests.support import tracemine, write
from tests.support.promoting import cache, call, promote, saved, text_of

AGENT = """
import json
from tracemine.replay import replayable

@replayable
def read(page):
    return {"text": "a\\tb \\U0001f600 \\x85", "size": 10**30, "ratio": 1e-07}

@replayable
def share():
    return {"ok": True}

def answer(request):
    json.dump([read(page=page) for page in (*range(7), 99)], open("served.json", "w"))
    share()
    return {"output": "Done."}
"""
PLAIN = {"text": 'a\tb 😀 é "c": \\ # d, e', "big": 10**30, "zero": -0.0, "<<": {"no": "1e5"}, "": [None, True, "~"]}
ODD = [
    [1e-07, 1e22, 1.5e300],
    ["\x85\u2028\u202e\x7f\ufeff\x1b[0m\r\n\0", " \n \n", "\xa0"],
    {'\\"' * 300: 1},
    {"k" * 2000: 2},
    PLAIN,
]


def test_odd_data_outlasts_promote_vet_lint_run_and_record():
    write("tracemine.toml", '[agent]\npython = "bot:answer"\ntools = "replay"\n[tools]\nread = ["read"]\n')
    write("bot.py", AGENT)
    rows = [{"row": number, "note": f"{number} of the same words again " * 20} for number in range(400)]
    results = [*ODD, '{"mean": NaN}', rows, {"see": "Zorblax"}]
    calls = [call("read", result, page=page) for page, result in enumerate(results)]
    promote(cache("bulky", ("Share the report.", *calls, "No.")), "--must-call", "share")
    tracemine("vet", "--mark", "Zorblax", "--keep-rest")
    assert ('{"row": 0,' in text_of(), "Zorblax" in text_of()) == (True, False)
    tracemine("lint")
    tracemine("run", "--record")
    tracemine("run", "golden/refund.yaml")
    expected = [*ODD, {"mean": "NaN"}, rows]
    assert [tool.result for tool in saved().tools[:7]] == expected
    live = {"text": "a\tb 😀 \x85", "size": 10**30, "ratio": 1e-07}
    assert json.loads(Path("served.json").read_text()) == [*expected, live]
