"""The judge against servers and gateways that are only nearly like OpenAI's and Anthropic's."""

import json
from types import SimpleNamespace

import pytest

from tests.support import Handler, serve, tracemine
from tests.support.fake_anthropic import Message, verdict
from tests.support.judged import cases, configure, judged_project, run
from tracemine.config import load_project
from tracemine.judge.ask import Models

PASS = json.dumps(verdict("pass"))
LOCAL = 'cheap = "openai:m"\nstrict = "openai:m"\n'


def completion(content=PASS, finish="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": finish}]}


@pytest.fixture
def server(monkeypatch):
    state = SimpleNamespace(replies=[], asked=[])

    class Gateway(Handler):
        def do_GET(self):
            self.reply(404, {"detail": "Not Found"})

        def do_POST(self):
            state.asked.append(SimpleNamespace(path=self.path, headers=self.headers, body=json.loads(self.body())))
            self.reply(*state.replies.pop(0))

    with serve(Gateway) as state.url:
        for provider in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_BASE_URL", state.url)
            monkeypatch.setenv(f"{provider}_API_KEY", "gateway-key")
        configure(LOCAL)
        cases("good")
        yield state


@pytest.mark.parametrize(
    "reply",
    [
        completion(f"```json\n{PASS}\n```"),
        completion(f"<think>Is it {{good}}?</think>\n{PASS}"),
        completion(finish="eos"),
        completion(finish=None),
        completion([{"type": "thinking", "thinking": []}, {"type": "text", "text": PASS}]),
    ],
)
def test_a_verdict_is_read_as_servers_send_it(server, reply):
    server.replies = [reply]
    assert run(code=0).json["passed"] == 1


@pytest.mark.parametrize("reply", [completion(f"The reply says:\n```json\n{PASS}\n```"), completion(finish="error")])
def test_a_quoted_or_unfinished_verdict_is_none(server, reply):
    server.replies = [reply, reply]
    assert run(code=3).json["errors"] == 1


@pytest.mark.parametrize("path", ["", "/chat/completions"])
def test_an_azure_address_keeps_its_query(server, path):
    url = f"{server.url}/openai/deployments/d{path}?api-version=2025-01-01"
    configure(f'{LOCAL}openai_base_url = "{url}"\neffort = {{ "openai:m" = "minimal" }}')
    server.replies = [completion()]
    run(code=0)
    [asked] = server.asked
    assert asked.path == "/openai/deployments/d/chat/completions?api-version=2025-01-01"
    assert (asked.headers["api-key"], asked.body["reasoning_effort"]) == ("gateway-key", "minimal")


def test_a_server_that_refuses_schemas_gets_one_in_the_prompt(server):
    server.replies = [(400, {"error": {"message": "This response_format type is unavailable"}}), completion()]
    run(code=0)
    assert "response_format" not in (body := server.asked[1].body)
    assert '"confidence"' in body["messages"][0]["content"]


def test_a_cut_off_reply_gets_more_room(server, monkeypatch):
    server.replies = [completion("{", "length"), completion()]
    run(code=0)
    assert [asked.body.get("max_completion_tokens") for asked in server.asked] == [None, 16384]
    with judged_project(monkeypatch) as api:
        api.script(Message(verdict("pass"), "max_tokens"))
        run(code=0)
        assert [asked.body["max_tokens"] for asked in api.asked] == [8192, 16384]


@pytest.mark.parametrize("model", ["openai:m", "claude-haiku-5-5"])
def test_a_gateway_need_not_list_its_models(server, model):
    assert "untested" in Models(load_project()).check(model)


def test_doctor_does_not_fault_a_gateway_that_lists_no_models(server):
    [cheap] = [line for line in tracemine("doctor", code=None).out.splitlines() if "cheap judge" in line]
    assert "untested" in cheap
    assert "note" in cheap
    assert "Consider another" not in cheap
    assert not server.asked


@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "claude-opus-4-8", "claude-fable-5-1"])
def test_older_models_have_a_price(server, model):
    configure(f'cheap = "{model}"')
    assert "cost unknown" not in (shown := tracemine("run", "--dry-run")).out + shown.err
    assert "$" in shown.out + shown.err


@pytest.mark.parametrize(("answer", "allowed", "code"), [("", True, 0), ("", False, 1), ("Here:\n", True, 1)])
def test_json_may_be_fenced_where_the_case_says_so(server, answer, allowed, code):
    cases(
        f'{answer}```json\n{{"open": true}}\n```', rubric=[], must_be_json={"required": ["open"]}, allow_fence=allowed
    )
    assert run(code=code).json["failed"] == code
