"""A listed value is still raw in its case, so no way out may carry it."""

import json
import re
from pathlib import Path

from tests.support import git, tracemine, write
from tests.support.fake_anthropic import verdict
from tests.support.langfuse_rows import langfuse
from tests.support.promoting import cache, call, judge, promote, saved

AGENT = """
import json
from tracemine.replay import replayable

@replayable
def find_file(term):
    return {"found": "The one that Adeyinka shared, with ZP-99213 and " + term}

@replayable
def share(term):
    return {"ok": True}

def answer(request):
    said = " ".join(message["content"] or "" for message in request["messages"])
    term = request["input"].split()[-1].rstrip(".")
    mood = open("mood").read()
    found = find_file(term=term)
    if mood == "crash":
        raise ValueError(said)
    if mood == "fixed":
        found = [found, find_file(term="archive")]
        share(term=term)
    return {"output": f"{said} {json.dumps(found, ensure_ascii=False)} {said.upper()}"}
"""
SETTINGS = '[agent]\npython = "bot:answer"\ntools = "replay"\n[tools]\nread = ["find_file"]\n'
SAID = {
    "Is it with Siddharth Zorbanek?": "Zorbanek",
    "Well, my password is sunshine.": "sunshine",
    "It is 14520983317642 on 10.4.0.17 now.": "14520983317642",
    "It was on 3 May 1956.": "3 May 1956",
    "Go to: The Old Forge, Much Wenlock.": "Wenlock",
    "See j.okafor about it.": "okafor",
}


def test_no_exit_carries_a_listed_value():
    said, values = " ".join(SAID), (*SAID.values(), "10.4.0.17", "Okonjo")
    write("tracemine.toml", SETTINGS)
    write("bot.py", AGENT)
    write(".gitignore", "rows.jsonl\nbot.py\n__pycache__\nmood\n")
    git("init")
    found = call("find_file", {"note": said, "hits": {"Okonjo": 1}}, term="Okonjo")
    asked = f"{said} Share the file on Okonjo."
    told = ("system", f"You work at Okonjo. {said}"), ("user", said), ("assistant", "Noted."), ("user", asked)
    messages = json.dumps({"messages": [{"role": role, "content": text} for role, text in told]})
    trace = cache("open", (asked, found, "No."), input=messages, type="GENERATION", model="claude-sonnet-5")
    checks = "--must-call", "{name: share, args: {term: Okonjo}}", "--rubric", "It is polite.", "--turn", "2"
    exits = {}

    def note(*command):
        result = tracemine(*command, code=None)
        exits[len(exits), *command] = result.out + result.err

    with judge(lambda asked: verdict("pass")) as api, langfuse() as fake:
        case = promote(trace, *checks, "--must-include", "Okonjo", "--twin")
        assert [value for value in values if value not in " ".join(case.review)] == []
        for mood in ("crash", "broken", "fixed"):
            write("mood", mood)
            note("run", "golden/refund.yaml", "--json")
            note("run", "--record")
            for name in ("r.html", "r.xml", "r.md"):
                note("report", "--output", name)
            note("report", "--json")
            note("push")
            note("history", "--json")
            git("add", "-A")
            exits[mood] = git("diff", "--cached")
        note("run")
        note("accept")
        note("dataset")
        note("lint")
    assert (saved().known_failing, bool(api.asked), bool(fake.scores)) == (False, True, True)
    git("add", "-A")
    exits |= {
        "git": git("diff", "--cached"),
        "judge": str(api.asked),
        "baseline": Path("golden/baseline.json").read_text(),
    }
    exits["Langfuse"] = b"".join(request.body for request in fake.requests).decode(errors="replace")
    raw = re.compile("|".join(map(re.escape, (*values, "Adeyinka", "ZP-99213"))), re.IGNORECASE)
    assert {way: raw.findall(text) for way, text in exits.items() if raw.search(text)} == {}
