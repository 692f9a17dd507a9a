"""A key goes only to the host that it was meant for, and AGENT_URL takes nothing over from another agent."""

from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.conftest import CLOSED_PORT
from tests.support import Handler, serve, tracemine, write
from tests.support.running import cases, http_agent, python_agent
from tracemine.config import load_project
from tracemine.errors import InputError
from tracemine.judge.ask import Models

KEYS = {"LANGFUSE_PUBLIC_KEY": "pk-lf-mine", "LANGFUSE_SECRET_KEY": "sk-lf-mine"}
OTHER_KEYS = {"LF_PUBLIC_KEY": "pk-lf-other", "LF_SECRET_KEY": "sk-lf-other"}
OK = "def answer(request): return {'output': 'ok'}"


@contextmanager
def listener(status=200, headers=None):
    """Yield a server that keeps the headers of whatever it is sent."""
    heard = []

    class Listening(Handler):
        def do_POST(self):
            self.body()
            heard.append(self.headers)
            self.reply(status, {"output": "ok"}, headers)

        do_GET = do_POST

    with serve(Listening) as url:
        yield SimpleNamespace(url=url, heard=heard)


@pytest.fixture
def variables(monkeypatch):
    """Set the environment and .env. Should a request ever be made to a default host, it meets a closed port."""
    for name in ("LANGFUSE_BASE_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("https_proxy", CLOSED_PORT)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def set_them(environment, dotenv):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        write(".env", "".join(f"{name}={value}\n" for name, value in dotenv.items()))

    return set_them


A, B = "http://127.0.0.1:1", "http://127.0.0.1:2"


@pytest.mark.parametrize(
    ("environment", "dotenv", "url"),
    [
        (KEYS, {}, "https://cloud.langfuse.com"),
        (KEYS | {"LANGFUSE_DEBUG": "", "LANGFUSE_RELEASE": "v1"}, {}, "https://cloud.langfuse.com"),
        (KEYS | {"LANGFUSE_BASEURL": A}, {}, A),
        (KEYS | {"LANGFUSE_BASE_URL": "", "LF_HOST": A}, {}, A),
        (KEYS | {"LANGFUSE_BASE_URL": A, "LANGFUSE_HOST": f"{A}/api/public/", "NEXT_PUBLIC_LANGFUSE_URL": B}, {}, A),
        (KEYS | {"LANGFUSE_HOST": A}, OTHER_KEYS | {"LANGFUSE_BASE_URL": B}, A),
        (KEYS, KEYS | {"LANGFUSE_HOST": A}, A),
        (KEYS, {"LANGFUSE_HOST": A}, A),
        ({"LANGFUSE_HOST": A}, KEYS, A),
    ],
)
def test_langfuse_is_where_the_variables_agree_that_it_is(variables, environment, dotenv, url):
    variables(environment, dotenv)

    keys = load_project().langfuse

    assert (keys.base_url, keys.secret_key) == (url, "sk-lf-mine")


@pytest.mark.parametrize(
    "line",
    [
        *(f"{name}={A}" for name in ("LANGFUSE_URL", "LANGFUSE_API_URL", "NEXT_PUBLIC_LANGFUSE_HOST", "langfuse_host")),
        f"LANGFUSE_BASE_ULR={A}",
        "LANGFUSE_ENDPOINT=127.0.0.1:1",
        f"LANGFUSE_HOST: {A}",
        "LANGFUSE_BASE_URL=",
    ],
)
def test_a_host_that_was_meant_but_is_not_read_never_means_the_cloud(variables, line):
    variables(KEYS, {})
    write(".env", line)

    assert load_project().langfuse.base_url == ""
    assert line.split("=")[0].split(":")[0] in tracemine("pull", code=2).err


@pytest.mark.parametrize(
    ("environment", "dotenv"),
    [
        (KEYS | {"LANGFUSE_BASE_URL": "HERE", "LANGFUSE_HOST": B}, {}),
        ({"LANGFUSE_HOST": "HERE"}, KEYS | {"LANGFUSE_HOST": B}),
        (KEYS, OTHER_KEYS | {"LANGFUSE_HOST": "HERE"}),
    ],
)
def test_where_the_variables_disagree_nothing_is_sent_and_the_verdict_stands(variables, environment, dotenv):
    python_agent(OK)
    cases({})
    with listener() as server:
        variables(*({k: v.replace("HERE", server.url) for k, v in source.items()} for source in (environment, dotenv)))
        said = tracemine("pull", code=2).err, tracemine("run").err, tracemine("doctor", code=3).out

    assert not server.heard
    assert all("sent nowhere" in words and "sk-lf" not in words for words in said)


def test_a_variable_that_ci_left_empty_never_means_the_cloud(variables):
    variables(KEYS | {"LANGFUSE_BASE_URL": ""}, {})

    assert load_project().langfuse.base_url == ""


@pytest.mark.parametrize(
    ("environment", "dotenv"),
    [
        ({"ANTHROPIC_API_URL": A}, {}),
        ({"ANTHROPIC_API_BASE": A}, {}),
        ({"ANTHROPIC_BASE_URL": ""}, {}),
        ({"ANTHROPIC_BASE_URL": A}, {"ANTHROPIC_BASE_URL": B}),
        ({"ANTHROPIC_API_KEY": "sk-ant-other"}, {"ANTHROPIC_BASE_URL": B}),
    ],
)
def test_a_judge_whose_host_is_in_doubt_stops_the_run_before_it_begins(variables, environment, dotenv):
    variables(environment, {"ANTHROPIC_API_KEY": "sk-ant-mine", **dotenv})
    with pytest.raises(InputError, match="ANTHROPIC_"):
        Models(load_project()).require("claude-haiku-5-5")

    cases({"rubric": "It greets."})
    with http_agent(lambda request: {"output": "ok"}) as seen:
        assert "sent nowhere" in tracemine("run", code=2).err

    assert not seen


def test_a_gateway_in_the_environment_gets_its_own_token_and_not_the_key_in_dotenv(variables):
    with listener(401) as gateway:
        variables({"ANTHROPIC_BASE_URL": gateway.url, "ANTHROPIC_AUTH_TOKEN": "its"}, {"ANTHROPIC_API_KEY": "mine"})
        tracemine("doctor", code=3)

    assert {(headers["Authorization"], headers["X-Api-Key"]) for headers in gateway.heard} == {("Bearer its", None)}


def test_no_redirect_takes_a_key_elsewhere(variables):
    write("tracemine.toml", '[judge]\nstrict = "openai:big"')
    with listener() as elsewhere, listener(307, {"Location": elsewhere.url}) as server:
        hosts = dict.fromkeys(("LANGFUSE_BASE_URL", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"), server.url)
        variables(KEYS | hosts | {"ANTHROPIC_API_KEY": "sk-ant-mine", "OPENAI_API_KEY": "sk-mine"}, {})
        tracemine("doctor", code=3)

    assert len(server.heard) >= 3
    assert not elsewhere.heard


def test_agent_url_in_dotenv_does_not_replace_the_configured_agent():
    python_agent(OK)
    cases({})
    with listener() as production:
        write(".env", f"AGENT_URL={production.url}")
        assert "AGENT_URL in .env" in tracemine("run", code=2).err
        assert "AGENT_URL in .env" in tracemine("doctor", code=3).out

    assert not production.heard


def test_agent_url_inherits_neither_the_promise_nor_the_headers_of_another_agent(monkeypatch):
    write("tracemine.toml", f'[agent]\nurl = "{A}"\ntools = "live"\nheaders = {{ X-Key = "staging-key" }}')
    cases({})
    with listener() as other:
        monkeypatch.setenv("AGENT_URL", other.url)
        assert "--tools" in tracemine("run", code=2).err
        assert not other.heard
        assert f"Calling {other.url} from AGENT_URL" in tracemine("run", "--tools", "live", "-q").err

    assert [headers["X-Key"] for headers in other.heard] == [None]


@pytest.mark.parametrize("names_it_too", [False, True])
def test_settings_that_name_no_other_agent_apply_to_agent_url(names_it_too):
    cases({"tools": [{"name": "lookup"}]})
    with listener() as agent:
        url = f'url = "{agent.url}/"' if names_it_too else ""
        write("tracemine.toml", f'[agent]\n{url}\ntools = "live"\nheaders = {{ X-Key = "staging-key" }}')
        Path(".env").write_text(f"AGENT_URL={agent.url}")
        assert "AGENT_URL" not in tracemine("run").err

    assert [headers["X-Key"] for headers in agent.heard] == ["staging-key"]


@pytest.mark.parametrize(
    ("more", "url"),
    [
        ({"LANGFUSE_BASE_URL": A, "LANGFUSE_HOST": "http://localhost:1"}, A),
        ({"LANGFUSE_BASE_URL": "https://lf.test", "LANGFUSE_HOST": "https://lf.test:443"}, "https://lf.test"),
        ({"LANGFUSE_HOST": f"{A}/@team/langfuse"}, f"{A}/@team/langfuse"),
        ({"LANGFUSE_HOST": "https://me:a/b@c@lf.test"}, "https://lf.test"),
        ({"LANGFUSE_MCP_URL": "https://cloud.langfuse.com/api/public/mcp"}, "https://cloud.langfuse.com"),
        ({"LANGFUSE_S3_EVENT_UPLOAD_REGION": "auto", "LF_DATABASE": "x"}, "https://cloud.langfuse.com"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "https://cloud.langfuse.com/api/public/otel"}, "https://cloud.langfuse.com"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": f"{A}/api/public/otel"}, ""),
    ],
)
def test_a_host_is_known_by_where_it_is_and_not_by_its_spelling(variables, more, url):
    variables(KEYS | more, {})

    assert load_project().langfuse.base_url == url
