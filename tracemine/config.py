"""The project: its folder, tracemine.toml, and the secrets in the environment or .env."""

import os
import re
import threading
import tomllib
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from tracemine.errors import InputError
from tracemine.hosts import LANGFUSE, Sources, base_url, header_value
from tracemine.models.base import Many, Pattern, Strict, Text, explain
from tracemine.text import read_text

CONFIG_FILE = "tracemine.toml"
MODES_FILE = "modes.yaml"

Rate = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]


def _is_url(url: str) -> str:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return url


Url = Annotated[str, AfterValidator(_is_url)]


class Endpoint(Strict):
    """The user's code, reached in one of three ways. Each takes one JSON object and returns another."""

    url: Url | None = None
    python: str | None = None
    """module:function, imported from the project folder."""
    command: tuple[str, ...] | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    """For url. A value names its secret as ${VARIABLE}."""
    timeout: Seconds = 120

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(way is not None for way in (self.url, self.python, self.command)) > 1:
            raise ValueError("set only one of url, python and command")
        return self

    @property
    def is_set(self) -> bool:
        return bool(self.url or self.python or self.command)


ReplyPart = Literal["output", "tool_calls", "handoffs", "error", "model", "prompt_version", "usage", "cost"]


class AgentSettings(Endpoint):
    tools: Literal["replay", "live"] | None = None
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 4
    model: str | None = None
    """The model to record when the agent's reply names none."""
    interpreter: str | None = None
    """The Python, or the environment, that runs the project's code. By default .venv, the active one, or ours."""
    body: dict[str, Any] | None = None
    """For url: what to send in place of our request, whose parts it names as {{input}} and so on."""
    reply: dict[ReplyPart, str] = Field(default_factory=dict)
    """For url: a JMESPath expression for each part of the reply."""
    preset: Literal["openai"] | None = None
    replay_host: str = "127.0.0.1"
    """The address that the replay server listens on."""
    replay_port: Annotated[int, Field(ge=0, le=65_535)] = 0
    replay_url: Url | None = None
    """How the agent reaches the replay server, when it runs in a container or on another machine."""

    @model_validator(mode="after")
    def _shapes_a_url(self) -> Self:
        if (self.python or self.command) and (self.body is not None or self.reply or self.preset):
            raise ValueError("body, reply and preset are for a url; remove them")
        return self


class ToolSettings(Strict):
    replay: Many[str] = ()
    """Python functions as module:function, or whole modules, whose calls are served from the case."""
    run: Many[str] = ()
    """Harmless tools, which really run under replay. In a name, * stands for any characters."""
    read: Many[str] = ()
    """Tools that change nothing, so `run --record` may call them live."""
    lookup: Endpoint | None = None
    """Where `run --record` calls them, if they are not Python functions that are replayed."""


class _InForce(threading.local):
    """The tools of the project whose settings or cache this thread opened last, for the rules that ask what writes.

    A thread that has opened none, such as a pool's, gets those that were opened last anywhere.
    """

    tools = ToolSettings()

    def use(self, tools: ToolSettings) -> None:
        self.tools = _InForce.tools = tools


in_force = _InForce()


class EnvironmentSettings(Strict):
    reset: Endpoint | None = None
    read: Endpoint | None = None


class Price(Strict):
    """US dollars a million tokens."""

    input: float
    output: float
    cache_read: float | None = None


class JudgeSettings(Strict):
    cheap: str = "claude-haiku-5-5"
    strict: str = "claude-opus-5-5"
    prompt: str | None = None
    """A file in the project that replaces the built-in prompt."""
    spot_check: Rate = 0.05
    """The share of confident passes that the strict model sees too."""
    concurrency: Annotated[int, Field(ge=1, le=256)] = 4
    timeout: Seconds = 120
    effort: dict[str, Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]] = Field(default_factory=dict)
    prices: dict[str, Price] = Field(default_factory=dict)
    openai_base_url: Url | None = None
    """The OpenAI-compatible endpoint that serves models written as openai:NAME."""


class GateSettings(Strict):
    min_pass_rate: Rate | None = None
    """The share of cases that must pass. Unset, and with no other rule, all of them."""
    tags: dict[str, Rate] = Field(default_factory=dict)
    max_regressions: Annotated[int, Field(ge=0)] | None = None
    """How many cases that pass in golden/baseline.json may fail."""


class RedactSettings(Strict):
    keys: Many[str] = ()
    """More JSON keys whose values are personal."""
    patterns: Many[Pattern] = ()
    allow: Many[Text] = ()
    """Values that are never replaced."""


class LangfuseSettings(Strict):
    headers: dict[str, str] = Field(default_factory=dict)
    """For an access proxy before the server. A value names its secret as ${VARIABLE}."""
    branch: str | None = None
    """The branch whose runs say which bugs are open, if that is not the repository's default."""


class PullSettings(Strict):
    request: str | None = None
    """A JMESPath expression that overrides where this part is found, as do the next three."""
    answer: str | None = None
    history: str | None = None
    tool_calls: str | None = None
    name: str | None = None
    """A filter for every pull, as are the next two."""
    tags: Many[str] = ()
    environments: Many[str] = ()
    keep_days: Annotated[float, Field(gt=0, le=36_500)] = 30
    headers: dict[str, str] = Field(default_factory=dict)
    """The same as [langfuse] headers, where people look for it when a pull is refused."""


class PushSettings(Strict):
    trials: Literal["all", "failed", "none"] = "all"
    """Which trials become traces in Langfuse."""
    kind_scores: bool = True
    """Send tracemine.answer, .trajectory and .outcome beside tracemine.passed."""
    source_scores: bool = True
    labels: bool = True
    comments: bool = True


class Settings(Strict):
    offline: bool = False
    """Ignore every key and address in the environment, as the demo does."""
    agent: AgentSettings = Field(default_factory=AgentSettings)
    tools: ToolSettings = Field(default_factory=ToolSettings)
    environment: EnvironmentSettings = Field(default_factory=EnvironmentSettings)
    checks: dict[str, Endpoint] = Field(default_factory=dict)
    judge: JudgeSettings = Field(default_factory=JudgeSettings)
    gate: GateSettings = Field(default_factory=GateSettings)
    redact: RedactSettings = Field(default_factory=RedactSettings)
    langfuse: LangfuseSettings = Field(default_factory=LangfuseSettings)
    pull: PullSettings = Field(default_factory=PullSettings)
    push: PushSettings = Field(default_factory=PushSettings)

    @model_validator(mode="before")
    @classmethod
    def _naming_tools_chooses_replay(cls, given: Any) -> Any:
        match given:
            case {"agent": {"python": str()} as agent, "tools": {"replay": named}} if named:
                return {**given, "agent": {"tools": "replay", **agent}}
        return given


@dataclass(frozen=True)
class LangfuseKeys:
    base_url: str
    public_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    doubt: str = ""
    """Why the keys may be sent nowhere, in which case there is no URL."""
    headers: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    sources: Sources = field(repr=False)
    """The only source of secrets, so that a project made with empty ones reaches no service."""
    displaced: AgentSettings | None = None
    """The agent in tracemine.toml, when AGENT_URL names another."""
    scratch: Path | None = None
    """Where a run of another agent or other cases keeps its history, so that nothing takes it for the project's."""

    @cached_property
    def env(self) -> dict[str, str]:
        return {name: value for source in reversed(self.sources) for name, value in source.items() if value}

    @property
    def golden(self) -> Path:
        return self.root / "golden"

    @property
    def modes(self) -> Path:
        return self.root / MODES_FILE

    @property
    def state(self) -> Path:
        return self.scratch or self.root / ".tracemine"

    @cached_property
    def langfuse(self) -> LangfuseKeys | None:
        """The keys, or None unless both are set."""
        _, public = self.sources.first("LANGFUSE_PUBLIC_KEY", "LF_PUBLIC_KEY")
        _, secret = self.sources.first(*LANGFUSE.keys)
        if not (public and secret):
            return None
        try:
            given = self.settings.pull.headers | self.settings.langfuse.headers
            headers = {name: header_value(name, text, self.env) for name, text in given.items()}
            return LangfuseKeys(base_url(LANGFUSE.host(self.sources)), public, secret, headers=headers)
        except InputError as doubt:
            # Kept until the keys are needed, so that whatever needs only the cache goes on working.
            return LangfuseKeys("", public, secret, str(doubt))


def load_project(folder: Path | None = None, env: dict[str, str] | None = None) -> Project:
    """Return the nearest project at or above the folder. With no tracemine.toml, the folder itself is the project."""
    folder = folder or Path.cwd()
    root = next((place for place in (folder, *folder.parents) if (place / CONFIG_FILE).is_file()), folder)
    sources = Sources(dict(os.environ), _dotenv(root / ".env")) if env is None else Sources(env, {})
    path = root / CONFIG_FILE
    try:
        settings = Settings.model_validate(tomllib.loads(read_text(path)) if path.is_file() else {})
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct it and try again.") from None
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}\nThe settings are listed in docs/configuration.md.") from None
    in_force.use(settings.tools)
    return _with_agent_url(Project(root, settings, Sources({}, {}) if settings.offline else sources))


def _with_agent_url(project: Project) -> Project:
    """Apply AGENT_URL. What the file says of another agent, its keys and its promise above all, is not passed on."""
    _, url = project.sources.first("AGENT_URL")
    configured = project.settings.agent
    if not url or url.rstrip("/") == (configured.url or "").strip().rstrip("/"):
        return project
    try:
        changes: dict[str, object] = {"url": _is_url(url)}
    except ValueError as error:
        raise InputError(f"AGENT_URL {error}. Correct it and try again.") from None
    if configured.is_set:
        changes |= {"python": None, "command": None, "headers": {}, "tools": None, "model": None}
        changes |= {"body": None, "reply": {}, "preset": None}
    settings = project.settings.model_copy(update={"agent": configured.model_copy(update=changes)})
    return replace(project, settings=settings, displaced=configured if configured.is_set else None)


def _dotenv(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    from dotenv import dotenv_values

    text = read_text(path)
    # A line that cannot be read, such as `NAME: value`, still shows that the variable was meant to be set.
    meant = dict.fromkeys(re.findall(r"(?m)^[ \t]*(?:export |set |\$env:)?(\w+)[ \t]*[:= ]", text), "")
    return meant | {name: value or "" for name, value in dotenv_values(stream=StringIO(text)).items()}
