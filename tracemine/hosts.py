"""Which host a service's key is meant for. Where the variables leave any doubt, the key is sent nowhere."""

import re
from collections.abc import Mapping
from string import Template
from typing import NamedTuple

from tracemine.errors import InputError

Variables = Mapping[str, str]

# A password may hold a slash, but an @ in the path does not end one.
_USER = re.compile(r"://(?:[^/:@\[]*:(?!\d+[/?#]).*|[^/?#]*)@")
_HEADER = re.compile(r"[\w-]+:[ -~]*", re.ASCII)
_ANOTHER_SERVICE = re.compile(r"^OPENAI_PROXY$|_(AWS_REGION|S3_|DATABASE_|REDIS_|CLICKHOUSE_)")
_ADDRESS_WORD = re.compile(r"(UR[LI]|HOST|HOSTNAME|ENDPOINT|(?<!DATA)BASE|BASEPATH|SERVER|DOMAIN|ADDR|ADDRESS|REGION)$")


class Sources(NamedTuple):
    """The variables where each was set, the empty ones too."""

    environment: Variables
    dotenv: Variables

    def first(self, *names: str) -> tuple[str, str]:
        """Return the first of these variables that has a value, and the value. The environment wins."""
        return next((found for source in self for found in _given(source, names).items()), (names[0], ""))


class Service(NamedTuple):
    family: str
    """A pattern for the names of its variables, in capitals."""
    keys: tuple[str, ...]
    hosts: tuple[str, ...]
    default: str
    path: str = ""
    """What gives away one of its URLs in a variable of any name."""

    def host(self, sources: Sources) -> str:
        """Return the URL that the key is for, or raise InputError."""
        keys = [set(_given(source, self.keys).values()) for source in sources]
        in_environment, in_dotenv = (_given(source, self.hosts) for source in sources)
        if keys[0] and in_environment:
            in_dotenv = {}
        elif keys[0] and keys[1] and in_dotenv and not keys[0] & keys[1]:
            raise self._doubt(
                f"{sources.first(*self.keys)[0]} is set in the environment, while {next(iter(in_dotenv))} is in .env"
                " beside another key",
                "Set the key and its host in the same place.",
            )
        named = in_environment | {f"{name} in .env": url for name, url in in_dotenv.items()}
        if len({_place(url) for url in named.values()}) > 1:
            listed = " but ".join(f"{name} is {shown(url)}" for name, url in named.items())
            raise self._doubt(listed, "Keep only the one that the key belongs to.")
        if named:
            return next(iter(named.values()))
        for name, value in (item for source in sources for item in source.items()):
            if self._may_name_a_host(name, value.strip()):
                fault = "is not a name that tracemine reads" if name not in self.hosts else "is empty or unreadable"
                raise self._doubt(f"{name} {fault}", f"Set {self.hosts[0]}=URL, to your own server or {self.default}.")
        return self.default

    def _may_name_a_host(self, name: str, value: str) -> bool:
        if _server(value) == _server(self.default) or _ANOTHER_SERVICE.search(name.upper()):
            return False
        if not re.search(self.family, name.upper()):
            return bool(self.path) and self.path in value
        return "://" in value or bool(_ADDRESS_WORD.search(re.sub("[^A-Z]", "", name.upper())))

    def _doubt(self, finding: str, advice: str) -> InputError:
        return InputError(f"{finding}, so it is not clear where the key may go, and it was sent nowhere. {advice}")


LANGFUSE = Service(
    r"LANG_?FU|LANGFSU|^LF_",
    ("LANGFUSE_SECRET_KEY", "LF_SECRET_KEY"),
    ("LANGFUSE_BASE_URL", "LANGFUSE_HOST", "LANGFUSE_BASEURL", "LF_HOST"),
    "https://cloud.langfuse.com",
    "/api/public/otel",
)
ANTHROPIC = Service(
    r"ANTH?ROPH?IC(?!_(AWS|BEDROCK|FOUNDRY|VERTEX))|^CLAUDE_(API|BASE)",
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ("ANTHROPIC_BASE_URL",),
    "https://api.anthropic.com",
)
OPENAI = Service(r"^(?!AZURE).*OPEN_?AI", ("OPENAI_API_KEY",), ("OPENAI_BASE_URL",), "https://api.openai.com/v1")


def shown(url: str) -> str:
    """Return a URL without its password or query, and so fit to show."""
    return re.sub(r"(^|(?<=://))[^/]*@|[?#].*", "", url.strip())


def base_url(url: str) -> str:
    """Return the root of a service, however its address was typed."""
    # The keys take the place of a user and password in the URL, which would only leak into links and messages.
    bare = _USER.sub("://", url if "://" in url else f"https://{url}", count=1)
    return bare.rstrip("/").removesuffix("/api/public")


def header_value(name: str, template: str, env: Variables) -> str:
    """Return a header from the settings, with each ${VARIABLE} filled in."""
    if missing := [variable for variable in Template(template).get_identifiers() if variable not in env]:
        raise InputError(f"The header {name} needs {missing[0]}. Set it in the environment or .env.")
    value = Template(template).safe_substitute(env).strip()
    if not _HEADER.fullmatch(f"{name}:{value}"):
        raise InputError(f"The header {name} has a character that HTTP does not allow. Keep to printable ASCII.")
    return value


def _place(url: str) -> str:
    """Return one spelling for the ways to write one address."""
    place = base_url(url).lower().replace("://localhost", "://127.0.0.1")
    return re.sub(r"^(https://[^/]*):443\b|^(http://[^/]*):80\b", r"\1\2", place)


def _server(url: str) -> list[str]:
    return _place(url).split("/")[:3]


def _given(source: Variables, names: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name in names if (value := source.get(name, "").strip())}
