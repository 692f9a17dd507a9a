"""Keys, tokens and passwords. This module imports nothing heavy, since every run uses it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from string import Template
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from pydantic import BaseModel

from tracemine.config import Endpoint, Project, Settings
from tracemine.privacy.hits import Hit, apart, lowered, matches, places, shape, spliced, starts, words
from tracemine.text import CUT

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD = re.compile(r".*(?:password|passwd|passphrase|secret|credential)s?|pass|pwd|pw")
_KEY = re.compile(r".*(?:(?<!mon)(?<!hot)(?<!tur)key|token)s?|pat|cookie|authorization")
_GRANTS = words("api access secret private")
_ABOUT_A_SECRET = words("""
    env environment mode type method provider strategy scheme backend algorithm alg policy format name user username
    url uri host domain endpoint issuer audience realm scope region file path dir header prefix field column
    limit budget length size count ttl timeout expiry lifetime enabled disabled required version model store
    threshold criteria rate score source profile""")
_NOT_A_LOCK = words("""
    sort partition primary foreign cache routing project eos bos pad stop max min use enable require
    input output memory state history message messages object idempotency
    redis s bucket blob queue page cursor continuation pagination""")
"""S3 is read as the word s."""
_SETTING = re.compile(r"[\W_]*[^\W\d_]+\d?(?:[\W_]+[^\W\d_]+\d?)*[\W_]*|[\d.]+[a-z]{0,2}")
_PLACE = re.compile(r"(?:~|\.{0,2})/[\w.-]+(?:/[\w. -]+)*/?|[A-Z]:\\.*|https?://[^@]*")
_RANDOM = re.compile(r"(?=[A-Za-z]*\d+[A-Za-z]+\d)[A-Za-z\d]{16}")
_SWITCH = words("disabled enabled required optional undefined production development")

T = TypeVar("T")

PREFIX = r"""
    sk-ant-(?:api\d\d-|admin\d\d-)? | [sp]k-lf- | sk-(?:proj-|svcacct-|or-v1-)? | [sr]k_(?:live|test)_ | whsec_
    | gh[pousr]_ | github_pat_ | glpat- | xox[abeprs]- | xapp- | hf_ | gsk_ | xai- | pplx- | r8_ | npm_ | pypi-
    | dop_v1_ | shp(?:at|ss)_ | lsv2_(?:pt|sk)_ | AIza | ya29\. | GOCSPX- | SG\. | eyJ | hv[sb]\. | ntn_
    | ATATT3 | lin_api_ | sq0(?:atp|csp)- | tvly- | pcsk_ | sbp_ | dckr_pat_ | (?:dapi|SK)(?=[0-9a-f]{32})"""
"""How the main providers' tokens start, in verbose form."""
_TOKEN = re.compile(
    rf"(?:(?<![A-Za-z0-9_-])|(?<=\\n))(?:(?:{PREFIX})[\w-]{{16,}}(?:\.[\w-]{{8,}}){{0,2}} | A[KS]IA[A-Z0-9]{{16}}\b)",
    re.VERBOSE | re.ASCII,
)
_PEM = re.compile(r"PRIVATE KEY(?: BLOCK)?-----\s*((?:[\w-]+: [^\n]*\s+){0,3}[A-Za-z0-9+/=\s]{16,})")
_CARRIED = re.compile(
    r"""://[^\s:/@]{0,100}:([^\s/]{1,200})@(?=[\w\[])
    | ://(\w{20,200})@(?=\w)                                             # a key in a user's place
    | (?:Bearer|bearer|Basic|Token)\ ([\w.~+/-]{12,}=*)
    | (?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})
    | \ (?:-u|--user)\ ["']?[\w.@-]{1,60}:([^\s"']{4,200})                # curl
    | (?:mysql\w*|mariadb|sshpass)\ (?:[^\n|;]{0,200}?\ )?-p(?:(?<=sshpass\ -p)\ )?["']?(?P<password>[^\s"']{4,200})
    | :(?<=\d{8}:)(AA[\w-]{33})\b                                         # a Telegram bot
    """,
    re.VERBOSE | re.ASCII,
)
_CARRIERS = ("://", "earer ", "Basic ", "Token ", "hooks", " -u ", " --user ", " -p", ":AA")
_LABELLED = re.compile(
    r"""(?:password|passwd|passphrase|passcode|pwd|secret|(?:api|access|secret|private|account)[_ -]?key|signature
        |(?<!page)(?<!next)(?<!page.)(?<!next.)(?<!sync.)(?<!cursor.)(?<!ation)(?<!ation.)token
        |passwort|kennwort|wachtwoord|lösenord|contraseña|mi\ clave|senha|mot\ de\ passe|digicode|hasło|şifrem?
        |kata\ sandi(?:\ saya)?|mật\ khẩu|пароль|密码|パスワード|비밀번호|کلمة\ المرور
        |(?P<short>(?-i:_PASS)|(?:db|sql|smtp|mail|ftp|redis|admin|user|root|wifi)[_ ]?pass|(?<![a-z])(?:pw|mdp))
        |[?&](?:key|sig)|sess(?:ion)?id|cookie:\ \w{1,30}|(?:one.time|verification|2fa|login)\ code
        |סיסמ[הא](?:\ שלי)?|رمز(?:\ عبور)?(?:م|\ من)?)
    (?P<link> [*\\"']{0,3}\ {0,30}[:=][*\ ]{0,3} | \ (?:(?:is|was|to|ist|lautet|est?|[éè]|är|là|היא)\b:?\ )?
           | [是は는]\ ?(?=[!-~]) )
    (?P<quote>\\?["'`])? (?P<value>[^\s"'`\\\0\u3000-\ud7af]{4,})""",
    re.VERBOSE | re.IGNORECASE,
)
_LABEL_HINTS = words("pass pw secret token key sig sess cookie code kennw wachtw contrase clave senha mdp sandi")
_FOREIGN_HINTS = _LABEL_HINTS | words("lösen hasło şifre khẩu סיסמ رمز المرور пароль 密码 パス 비밀")
_FORM_HINT = re.compile(r"\S{12}|://| --?[up]")
_NOT_A_VALUE = re.compile(r"[$<{\[(*%]|(?:none|null|true|false)$|x{4}|your|https?:|\d{1,5}$|\d+-\w+$", re.IGNORECASE)
_SECRET_KEY = re.compile(
    r"""^(?!(?:has|is|needs|requires)[_-]|.*(?:page|next|cursor|continuation|pagination|sync).?token$).*?
    (?: (pass(?:word|wd|phrase|code)|secret|(?:api|secret|private|access|signing).?key|(?:access|auth).?token
        |(?<![a-z])(?:pwd|otp|cv[vc]))
    | token|cookies?|authorization|credentials?|secrets )$""",
    re.IGNORECASE | re.VERBOSE,
)
"""Under the keys in the group any text is a secret; under the others, text that looks like one."""
_secret_key = lru_cache(maxsize=4096)(_SECRET_KEY.search)
_QUOTED_PAIR = re.compile(r"""(["'])([\w-]{3,40})\1(?:: ?|(, ?))b?(["'])((?:(?!\4)[^\\\n]|\\.){1,4000})(?=\4)""")
"""A key and its value in JSON or a repr that is held as text."""
_ELIDED = re.compile(
    r"""(?<=input_value=).{20,30}\.\.\..{20,30}(?=,\ input_type)
    | (?<=(?<!\w)')[^'\n]{5,200}[^\s'.]\.\.\.[^\s'.][^'\n]{5,200}(?='(?!\w))""",
    re.VERBOSE,
)
"""A value whose middle pydantic, pytest or reprlib left out. Its halves cannot be recognised, so they go unread."""
_AT_A_CUT = re.compile(rf"(?<![\w+/-])[\w+/-]{{8,}}(?=\.\.\.|{CUT})|(?:(?<=\.\.\.)|(?<={CUT}))[\w+/-]{{8,}}")
_OUR_OWN = words("run_id case_id started_at role outcome kind check graded_by checkpoint judge_version judgement")
"""The fields of our models that no agent writes, and that a password such as "assistant" must not break."""
REMOVED = "[secret]"


def holds_a_secret(name: str, value: str) -> bool:
    """Tell DB_PASSWORD=sunshine and AUTH=k3y-9f2 from AUTH_ENV=production, SORT_KEY=created_at and KEYBOARD=us-intl."""
    parts = [word.lower() for word in _WORD.findall(name)]
    places = [
        at for at, word in enumerate(parts) if word == "auth" or _PASSWORD.fullmatch(word) or _KEY.fullmatch(word)
    ]
    if not places or name == "PWD" or len(value) < (6 if is_odd(value) else 8):
        return False
    if _PLACE.fullmatch(value) and not (
        value.startswith("/") and _RANDOM.search(value) and places[-1] + 1 == len(parts)
    ):
        return False
    before, word, after = parts[: places[-1]], parts[places[-1]], parts[places[-1] + 1 :]
    if _ABOUT_A_SECRET.intersection(after) or (_NOT_A_LOCK.intersection(before) and not _PASSWORD.fullmatch(word)):
        return bool(_RANDOM.search(value)) or (not after and not _GRANTS.isdisjoint(before))
    is_named_outright = _PASSWORD.fullmatch(word) or (word != "auth" and (not after or _GRANTS.intersection(before)))
    return is_odd(value) or bool(is_named_outright and value.lower() not in _SWITCH)


def is_odd(value: str) -> bool:
    """Tell whether a value is more than the words or the number that a setting would be."""
    return not _SETTING.fullmatch(value) or bool(
        re.search(r"[!@#$%^&*]|\w:\w|[a-z][A-Z].*[a-z][A-Z]|[^\W_]{20}", value)
    )


def find_secrets(text: str) -> list[Hit]:
    """Return the secrets in order. One that only its label gives away, as a password's does, is a guess."""
    by_form = _by_form(text) if _FORM_HINT.search(text) else ()
    return apart([*by_form, *(_labelled(text) if re.search("[ :=]|[^ -~]", text) else ())])


class Secrets:
    """The one way to blank secrets: the values that a project was given, and whatever has the shape of one."""

    def __init__(self, env: Mapping[str, str], settings: Settings | None = None) -> None:
        values = {value.strip() for name, value in env.items() if holds_a_secret(name, value.strip())}
        urls = [settings.judge.openai_base_url or ""] if settings else []
        urls += [endpoint.url or "" for endpoint in _endpoints(settings)] if settings else []
        to_langfuse = (settings.langfuse.headers, settings.pull.headers) if settings else ()
        for headers in (*(one.headers for one in _endpoints(settings)), *to_langfuse) if settings else ():
            for header, template in headers.items():
                named = [env.get(name, "").strip() for name in Template(template).get_identifiers()]
                written = named or [template.rpartition(" ")[2]]
                values.update(value for value in written if holds_a_secret(header, value))
                values.update(value for value in named if len(value) >= 8 and is_odd(value))
        for text in (*env.values(), *urls):
            values.update(text[hit.start : hit.end] for hit in find_secrets(text) if hit.end - hit.start >= 8)
        self._values = _longest_first(spelling for value in values for spelling in _spellings(value))

    def without_values(self, text: str) -> str:
        """Return text without the project's own secrets, whole or cut short."""
        return _without(text, self._values)

    def remove(self, document: T, case: BaseModel | None = None) -> T:
        """Return text, JSON or one of our models without its secrets. What the case holds is no secret, and stays."""
        texts = set(_texts(document))
        whole = "\0".join(text for _, text in texts)
        values = self._values if _is_cut(whole) else [value for value in self._values if value in whole]
        shaped = {text[start:end] for key, text in texts for start, end in _spans(key, text)}
        if not values and not shaped:
            return document
        held = "\0".join(text for _, text in _texts(case))
        # What a key or a label gave away in one place is a secret in the others too.
        recurring = (value for value in shaped if len(value) >= 8 and is_odd(value))
        values = _longest_first(value for value in (*values, *recurring) if value not in held)

        def blank(key: str, text: str) -> str:
            text = _without(text, values)
            return spliced(text, ((*span, REMOVED) for span in _spans(key, text) if text[slice(*span)] not in held))

        removed: T = _changed(document, blank)
        return removed


def secrets_of(project: Project) -> Secrets:
    return Secrets(project.env, project.settings)


def without_secrets(document: Any, env: Mapping[str, str]) -> Any:
    return Secrets(env).remove(document)


def _looks_random(value: str) -> bool:
    return bool(re.search(r"\d|[a-z][A-Z].*[a-z][A-Z]|^A[KS]IA", value[:200]))


def _labelled(text: str) -> Iterator[Hit]:
    done = 0
    for place in places(_LABEL_HINTS if text.isascii() else _FOREIGN_HINTS, lowered(text)):
        # A label starts at its hint, or a word before it.
        before = range(max(done, place - 13), place + 1)
        if not (match := next(filter(None, (_LABELLED.match(text, start) for start in before)), None)):
            continue
        done = match.end()
        value = match["value"].rstrip(".,;:)]}?")
        value = value.partition("&")[0] if match["link"] == "=" else value
        is_assigned = match["link"].strip()[-1:] in ("=", ":") and (match["quote"] or match["link"] == "=")
        is_odd = _looks_random(value) or re.search(r"\w[!@#$%^&*]+\w", value)
        # RENDER_PASS=shadow is a setting.
        is_assigned = is_assigned and not (match["short"] and len(value) < 8)
        is_code = not match["quote"] and re.match(
            r"[A-Za-z_][\w.]*[(\[]|(?:self|this|os|settings|config|args)\.", value
        )
        if len(value) >= 4 and not is_code and (is_assigned or is_odd) and not _NOT_A_VALUE.match(value):
            yield Hit(match.start("value"), match.start("value") + len(value), "secret", guess=True)


def _by_form(text: str) -> Iterator[Hit]:
    long = starts("a" * 16 + "a*", shape(text).replace("0", "a").replace("-", "a").replace("_", "a"))
    for match in matches(_TOKEN, text, long, 20):
        if _looks_random(match[0]):
            yield Hit(*match.span(), "secret")
    for match in matches(_CARRIED, text, places(_CARRIERS, text), 260):
        value = match[match.lastindex or 0]
        if (match[1] or match["password"] or _looks_random(value)) and not _NOT_A_VALUE.match(value):
            yield Hit(*match.span(match.lastindex or 0), "secret")
    for match in _PEM.finditer(text) if "PRIVATE KEY" in text else ():
        yield Hit(match.start(1), match.start(1) + len(match[1].rstrip()), "secret")


def _endpoints(settings: Settings) -> Iterator[Endpoint]:
    hooks = settings.environment
    return filter(None, (settings.agent, hooks.reset, hooks.read, settings.tools.lookup, *settings.checks.values()))


def _spellings(value: str) -> set[str]:
    """As written, in JSON, in a repr, in a URL and on one line."""
    return {
        value,
        json.dumps(value)[1:-1],
        repr(value)[1:-1],
        quote(value, ""),
        unquote(value),
        " ".join(value.split()),
    }


def _longest_first(values: Iterable[str]) -> list[str]:
    return sorted(set(values), key=lambda value: (-len(value), value))


def _is_cut(text: str) -> bool:
    return CUT in text or "..." in text


def _without(text: str, values: list[str]) -> str:
    for value in values:
        text = text.replace(value, REMOVED)
    if _is_cut(text):
        # Other programs cut a key wherever they like.
        odd = "\0".join(filter(is_odd, values))
        text = _AT_A_CUT.sub(lambda part: REMOVED if part[0] in odd and is_odd(part[0]) else part[0], text)
        # Our cut leaves no part of a word, but it can fall between the words of a passphrase.
        for value in values:
            for gap in re.finditer(r"""[\s"]+""", value):
                start, end = value[: gap.end()] + CUT, CUT + value[gap.start() :]
                text = text.replace(start, REMOVED + CUT) if gap.start() > 2 else text
                text = text.replace(end, CUT + REMOVED) if len(value) - gap.end() > 2 else text
    return text


def _is_keyed(key: str, text: str) -> bool:
    kind = _secret_key(key)
    return bool(text and kind and (kind[1] or (len(text) >= 12 and is_odd(text))))


def _spans(key: str, text: str) -> list[tuple[int, int]]:
    if key and _is_keyed(key, text):
        return [(0, len(text))]
    return (_in_short_text if len(text) < 200 else _in_text)(text)


def _in_text(text: str) -> list[tuple[int, int]]:
    hits = find_secrets(text)
    more = [cut.span() for cut in _ELIDED.finditer(text)] if "..." in text else []
    for pair in _QUOTED_PAIR.finditer(text) if '"' in text or "'" in text else ():
        if _is_keyed(_beside(pair[2]) if pair[3] else pair[2], pair[5]):
            more.append(pair.span(5))
    return [(hit.start, hit.end) for hit in (apart([*hits, *(Hit(*at, "secret") for at in more)]) if more else hits)]


_in_short_text = lru_cache(maxsize=4096)(_in_text)


def _beside(name: object) -> str:
    """Return the key for what follows or lies within a secret's name, where only an odd text is a secret."""
    return "token" if isinstance(name, str) and len(name) <= 40 and _secret_key(name) else ""


def _items(key: str, value: list[Any] | tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """Return each item with its key. Headers often come as pairs."""
    return zip((key, _beside(value[0]) or key) if len(value) == 2 else [key] * len(value), value, strict=True)


def _key_within(key: str, name: object) -> str:
    return (_beside(key) if name in ("key", "value") else "") or str(name)


def _is_a_code(key: str, value: Any) -> bool:
    return type(value) is int and value > 99 and _is_keyed(key, str(value))


def _texts(document: Any) -> list[tuple[str, str]]:
    """Return each string and key, with the key that it stands under."""
    found, waiting, seen = [], [("", document)], set()
    for key, value in waiting:
        if isinstance(value, str):
            found.append((key, value))
        elif isinstance(value, dict):
            for name, item in value.items():
                waiting += ("", name), (_key_within(key, name), item)
        elif isinstance(value, (list, tuple)):
            waiting += _items(key, value)
        elif _is_a_code(key, value):
            found.append((key, str(value)))
        # A trial holds each call twice: in its messages and in its reply.
        elif id(value) not in seen and isinstance(value, BaseModel):
            seen.add(id(value))
            for name, item in vars(value).items():
                if item and name not in _OUR_OWN:
                    waiting.append(("", item))
    return found


def _changed(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    if isinstance(value, str):
        return change(key, value)
    if _is_a_code(key, value):
        return REMOVED if change(key, str(value)) == REMOVED else value
    if isinstance(value, dict):
        return {_changed(name, change): _changed(item, change, _key_within(key, name)) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_changed(item, change, under) for under, item in _items(key, value))
    if isinstance(value, BaseModel):
        fields = ((name, old, _changed(old, change)) for name, old in value if name not in _OUR_OWN)
        return value.model_copy(update={name: new for name, old, new in fields if new != old})
    return value
