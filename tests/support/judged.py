"""A project whose agent repeats its input, so that each case's input is the reply that the judge sees."""

from contextlib import contextmanager

from tests.support import tracemine, write
from tests.support.fake_anthropic import FakeAnthropic, verdict

CHEAP, STRICT = "claude-haiku-5-5", "claude-opus-5-5"
RUBRIC = "The reply confirms the refund."

_AGENT = """
def answer(request):
    return {"output": request["input"], "model": "gpt-5" if "foreign" in request["input"] else "claude-sonnet-5"}
"""


def reply_in(asked, tag="conversation"):
    return asked.data(tag)[-1].get("content", "")


def fair(asked):
    """Pass a reply that starts with "good", however it goes on."""
    if asked.data("first"):
        first, second = (reply_in(asked, tag).startswith("good") for tag in ("first", "second"))
        return {"reason": "compared", "better": "tie" if first == second else "first" if first else "second"}
    return verdict("pass" if reply_in(asked).startswith("good") else "fail")


def configure(judge="spot_check = 0"):
    write("echo_agent.py", _AGENT)
    write("tracemine.toml", f'[agent]\npython = "echo_agent:answer"\n[judge]\n{judge}\n')


@contextmanager
def judged_project(monkeypatch):
    monkeypatch.setattr("tracemine.judge.ask.FIRST_WAIT", 0.001)
    monkeypatch.setattr("tracemine.judge.opinions.FIRST_POLL", 0.01)
    configure()
    with FakeAnthropic(fair) as api:
        for name, value in (api.env | api.openai_env).items():
            monkeypatch.setenv(name, value)
        yield api


def cases(*replies, **more):
    write(
        "golden/cases.jsonl",
        [{"id": f"c{n:02}", "input": text, "rubric": RUBRIC, **more} for n, text in enumerate(replies)],
    )


def numbered(**counts):
    """numbered(good=2, bad=1) gives "good a", "good b", "bad a"."""
    return [f"{word} {chr(97 + n % 26) * (1 + n // 26)}" for word, count in counts.items() for n in range(count)]


def run(*options, code=None):
    return tracemine("run", "--json", *options, code=code)
