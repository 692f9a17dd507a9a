"""The project: its folder, tracemine.toml, and the secrets in the environment or .env."""

import os
import re
import tomllib
from dataclasses import dataclass, field
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from tracemine.errors import InputError
from tracemine.models.base import Many, Strict, Text, explain
from tracemine.models.case import Pattern
from tracemine.text import read_text

CONFIG_FILE = "tracemine.toml"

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


class AgentSettings(Endpoint):
    tools: Literal["replay", "live"] | None = None
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 4
    model: str | None = None
    """The model to record when the agent's reply names none."""
    replay_host: str = "127.0.0.1"
    """The address that the replay server listens on."""
    replay_port: Annotated[int, Field(ge=0, le=65_535)] = 0
    replay_url: Url | None = None
    """How the agent reaches the replay server, when it runs in a container or on another machine."""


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
    effort: dict[str, Literal["low", "medium", "high", "xhigh", "max"]] = Field(default_factory=dict)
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
    environment: EnvironmentSettings = Field(default_factory=EnvironmentSettings)
    checks: dict[str, Endpoint] = Field(default_factory=dict)
    judge: JudgeSettings = Field(default_factory=JudgeSettings)
    gate: GateSettings = Field(default_factory=GateSettings)
    redact: RedactSettings = Field(default_factory=RedactSettings)
    pull: PullSettings = Field(default_factory=PullSettings)
    push: PushSettings = Field(default_factory=PushSettings)


@dataclass(frozen=True)
class LangfuseKeys:
    base_url: str
    public_key: str = field(repr=False)
    secret_key: str = field(repr=False)


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    env: dict[str, str] = field(repr=False)
    """The only source of secrets, so that a project made with an empty one reaches no service."""

    @property
    def golden(self) -> Path:
        return self.root / "golden"

    @property
    def state(self) -> Path:
        return self.root / ".tracemine"

    @cached_property
    def langfuse(self) -> LangfuseKeys | None:
        """The keys, or None unless both are set."""
        public = self._first("LANGFUSE_PUBLIC_KEY", "LF_PUBLIC_KEY")
        secret = self._first("LANGFUSE_SECRET_KEY", "LF_SECRET_KEY")
        url = self._first("LANGFUSE_BASE_URL", "LANGFUSE_HOST", "LF_HOST") or "https://cloud.langfuse.com"
        url = (url if "://" in url else f"https://{url}").rstrip("/").removesuffix("/api/public")
        # The keys take the place of a user and password in the URL, which would only leak into links and messages.
        url = re.sub("://.*@", "://", url)
        return LangfuseKeys(url, public, secret) if public and secret else None

    def _first(self, *names: str) -> str | None:
        return next(filter(None, (self.env.get(name, "").strip() for name in names)), None)


def load_project(folder: Path | None = None, env: dict[str, str] | None = None) -> Project:
    """Return the nearest project at or above the folder. With no tracemine.toml, the folder itself is the project."""
    folder = folder or Path.cwd()
    root = next((place for place in (folder, *folder.parents) if (place / CONFIG_FILE).is_file()), folder)
    env = {**_dotenv(root / ".env"), **{k: v for k, v in os.environ.items() if v}} if env is None else env
    path = root / CONFIG_FILE
    try:
        table = tomllib.loads(read_text(path)) if path.is_file() else {}
        env = {} if table.get("offline") else env
        agent = table.setdefault("agent", {})
        if env.get("AGENT_URL") and isinstance(agent, dict):
            agent.update(url=env["AGENT_URL"], python=None, command=None)
        return Project(root, Settings.model_validate(table), env)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct it and try again.") from None
    except ValidationError as error:
        where = f"{path} or AGENT_URL" if env.get("AGENT_URL") else path
        raise InputError(f"{where}: {explain(error)}\nThe settings are listed in docs/configuration.md.") from None


def _dotenv(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    from dotenv import dotenv_values

    return {key: value for key, value in dotenv_values(stream=StringIO(read_text(path))).items() if value}
