"""Keys, tokens and passwords. This module imports nothing heavy, since every run uses it."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tracemine.privacy.hits import Hit, apart, spliced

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
    | (?:Bearer|bearer|Basic|Token)\ ([\w.~+/-]{12,}=*)
    | (?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})
    | \ (?:-u|--user)\ ["']?[\w.@-]{1,60}:([^\s"']{4,200})                # curl
    | :(?<=\d{8}:)(AA[\w-]{33})\b                                         # a Telegram bot
    """,
    re.VERBOSE | re.ASCII,
)
_LABELLED = re.compile(
    r"""(?:password|passwd|passphrase|passcode|pwd|secret|token|(?:api|access|secret|private|account)[_ -]?key|signature
        |[?&](?:key|sig)|sess(?:ion)?id|cookie:\ \w{1,30}|(?:one.time|verification|2fa|login)\ code
        |סיסמ[הא](?:\ שלי)?|رمز(?:\ عبور)?(?:م|\ من)?)
    (?P<link> [*\\"']{0,3}\ ?[:=][*\ ]{0,3} | \ (?:(?:is|was|to|היא)\b:?\ )? )
    (?P<quote>\\?["'`])? (?P<value>[^\s"'`\\\0]{4,})""",
    re.VERBOSE | re.IGNORECASE,
)
_LABEL_HINT = re.compile("pass[wpc]|pwd|secret|token|key|sig|sess|cookie| code|סיסמ|رمز")
_FORM_HINT = re.compile(r"\S{12}|://| --?u")
_NOT_A_VALUE = re.compile(r"[$<{\[(*%]|x{4}|your|https?:|\d{1,5}$|\d+-\w+$", re.IGNORECASE)
_SECRET_NAME = re.compile(r"KEY(?![A-Z])|TOKEN(?![A-Z])|SECRET|PASSW|CREDENTIAL|AUTH(?![A-Z])", re.IGNORECASE)
_SECRET_KEY = re.compile(r"(?:password|secret|(?:api|secret|private).?key|(?:access|auth).?token|authorization)$", re.I)
_REMOVED = "[secret]"


def _looks_random(value: str) -> bool:
    return bool(re.search(r"\d|[a-z][A-Z].*[a-z][A-Z]|^A[KS]IA", value[:200]))


def _labelled(text: str) -> Iterator[Hit]:
    for match in _LABELLED.finditer(text):
        value = match["value"].rstrip(".,;:)]}?")
        value = value.partition("&")[0] if match["link"] == "=" else value
        is_assigned = match["link"].strip()[-1:] in ("=", ":") and (match["quote"] or match["link"] == "=")
        is_odd = _looks_random(value) or re.search(r"\w[!@#$%^&*]+\w", value)
        if len(value) >= 4 and (is_assigned or is_odd) and not _NOT_A_VALUE.match(value):
            yield Hit(match.start("value"), match.start("value") + len(value), "secret", guess=True)


def _by_form(text: str) -> Iterator[Hit]:
    for match in _TOKEN.finditer(text):
        if _looks_random(match[0]):
            yield Hit(*match.span(), "secret")
    for match in _CARRIED.finditer(text):
        value = match[match.lastindex or 0]
        if (match[1] or _looks_random(value)) and not _NOT_A_VALUE.match(value):
            yield Hit(*match.span(match.lastindex or 0), "secret")
    for match in _PEM.finditer(text) if "PRIVATE KEY" in text else ():
        yield Hit(match.start(1), match.start(1) + len(match[1].rstrip()), "secret")


def find_secrets(text: str) -> list[Hit]:
    """Return the secrets in order. One that only its label gives away, as a password's does, is a guess."""
    by_form = _by_form(text) if _FORM_HINT.search(text) else ()
    return apart([*by_form, *(_labelled(text) if _LABEL_HINT.search(text.lower()) else ())])


def secret_values(env: Mapping[str, str]) -> list[str]:
    """Return the values of the variables that hold secrets, longest first."""
    values = {value for name, value in env.items() if len(value) >= 8 and _SECRET_NAME.search(name)}
    # A variable such as SSH_KEY_FILE or TOKEN_URL says where a secret is.
    return sorted((value for value in values if not re.match(r"/|https?://[^@]*$", value)), key=len, reverse=True)


def secret_remover(env: Mapping[str, str]) -> Callable[[Any], Any]:
    """Return a function that blanks every secret, and each secret variable's value, in text or any JSON value."""
    values = secret_values(env)

    def remove(document: Any, key: Any = "") -> Any:
        if isinstance(document, dict):
            return {remove(name): remove(item, name) for name, item in document.items()}
        if isinstance(document, list | tuple):
            return [remove(item, key) for item in document]
        if not isinstance(document, str):
            return document
        if document and _SECRET_KEY.search(str(key)):
            return _REMOVED
        for value in values:
            document = document.replace(value, _REMOVED)
        return spliced(document, ((hit.start, hit.end, _REMOVED) for hit in find_secrets(document)))

    return remove


def without_secrets(document: Any, env: Mapping[str, str]) -> Any:
    return secret_remover(env)(document)
