"""Which of the environment's values are secrets, going by a variable's name and by what it holds."""

import re

from tracemine.privacy.hits import words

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
    input output memory state history message messages object idempotency""")
_SETTING = re.compile(r"[\W_]*[^\W\d_]+\d?(?:[\W_]+[^\W\d_]+\d?)*[\W_]*|[\d.]+[a-z]{0,2}")
_PLACE = re.compile(r"(?:~|\.{0,2})/[\w.-]+(?:/[\w. -]+)*/?|[A-Z]:\\.*|https?://[^@]*")
_RANDOM = re.compile(r"(?=[A-Za-z]*\d+[A-Za-z]+\d)[A-Za-z\d]{16}")
_SWITCH = words("disabled enabled required optional undefined production development")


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
