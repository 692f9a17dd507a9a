"""What the words of a tool's name, an answer or a user's turn give away. The phrases are English."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from tracemine import config
from tracemine.traces.arguments import UNSPACED, naming, spaced

_WORD = rf"[^\W{UNSPACED}]+|[{UNSPACED}]"
_ASCII_WORDS = re.sub(rb"\W", b" ", bytes(range(256))).lower()
_READS = """get list find search lookup look read fetch query retrieve check view show describe calculate compute think
    count estimate validate verify browse inspect preview track status info details"""
_WRITES = """create add insert update modify change edit set put patch write save delete remove cancel book reserve
    send post submit publish refund return exchange pay charge purchase buy place issue apply enable disable activate
    deactivate suspend resume reset restart close open approve reject assign schedule reschedule transfer move upload
    upgrade downgrade subscribe unsubscribe register grant revoke block unblock lock unlock deploy merge make renew
    toggle refill refuel recharge drop truncate destroy erase purge wipe clear kill terminate archive restore rename
    replace overwrite append attach detach invite forward notify share push commit install uninstall withdraw deposit
    sell ban upsert rollback revert redeem enroll reopen"""
_ALSO_NOUNS = {"exchange", "refund", "return", "charge", "transfer", "purchase", "issue", "book", "open", "deposit"}
_ALSO_NOUNS |= {"share", "commit", "post", "place", "upgrade", "schedule"}
_names_a_fact = naming(
    r"(?:rate|policy|policies|status|history|info|details|hours|price|eligibility|options|lookup|search|list|log)$"
)
"""After a verb that is also a noun, such a word names a lookup: exchange_rate, refund_policy."""
_IS_WRITE = dict.fromkeys(_READS.split(), False) | dict.fromkeys(_WRITES.split(), True)
_FILLER = """able about actually after again all also and any anything are because been before being both but can
    could currently did didn does doesn doing don done each for from get going good got had has have haven hello help
    her here hey him his hoping how into isn its just know let like looking made make may might mine more morning most
    much must need needs not now okay one only other our ours out please really recently regards see she should some
    something sorry such sure than thank thanks that the their them then there these they this those try trying very
    want wanted was were what when where which while who why will with wondering would yes you your"""
FILLER = frozenset(_FILLER.split())
"""Words that say nothing of what a request is about."""
_HEDGES = """maybe perhaps might possibly probably likely seems seem appears apparently assume assuming guess unclear
    unsure however although instead wait actually hmm closest"""
HEDGES = frozenset(_HEDGES.split())
_names_an_escalation = naming(
    r"escalat\w+|(?:transfer|hand(?:off|over)?|connect|route|forward) ?(?:to|(?:\w+ )*)"
    r"(?:human|operator|supervisor|live|staff)(?:agent|chat)?"
)

_CANNOT = r"(?:can(?:no|['’])t|can not|(?:unable|not able|not allowed|not permitted) to|won['’]t be able to)"
_REFUSAL = re.compile(
    rf"\bI(?:['’]m| am)?(?: \w+ly| just| am)? {_CANNOT} (?:help|assist|answer|comply|provide|do (?:that|this))\b"
    r"|\bI (?:do not|don['’]t) (?:know\b|have (?:access|the ability|(?:any|enough|that) information))"
    r"|\bas an AI\b|\b(?:outside|beyond) (?:of )?my (?:scope|capabilities|abilities)",
    re.I,
)
_IN_REFUSALS = {"cannot", "t", "not", "unable", "ai", "outside", "beyond"}
"""Every refusal has one of these words, which are far quicker to look for."""
DEBRIS = re.compile(
    r"Traceback \(most recent|\{\{ ?[\w.]+ ?\}\}|\{[a-z]+(?:_[a-z]+)+\}|\[object Object\]|\$(?:NaN|None|null|undefined)"
    r"|</?(?:tool_call|function_calls?|thinking|think)>|<\|\w+\|>|\[/?INST\]|<</?SYS>>"
    r"|\"(?:arguments|tool_calls|function_call|action_input)\":|Internal Server Error|\A\w*(?:Error|Exception): "
)
"""What a program leaves in an answer: a stack trace, an unfilled template, a model's own markup or call."""

DANGLING = re.compile(r"(?:,| (?:a|an|the|and|or|but|of|with|your|because|which))\Z")
"""The end of a sentence that was never finished."""

# The rest are matched against lower-case text.
_DONE = (
    r"(?:refunded|cancell?ed|booked|issued|updated|changed|processed|submitted|created|scheduled|rescheduled|deleted"
    r"|removed|placed|applied|reset|sent)"
)
DEED = re.compile(rf"\b(?:i|we)(?:['’]ve| have) (?:now |just |successfully |gone ahead and )?{_DONE}\b")
"""The agent says that it changed something."""
CLAIM = re.compile(rf"{DEED.pattern}|\b(?:(?:has|have) been|is|is now|was) (?:{_DONE}|confirmed|completed?)\b")
"""A statement that something was done, in words that a denial of it would not contain."""
SUCCESS = re.compile(rf"{CLAIM.pattern}|\b(?:successfully|been (?:{_DONE}|confirmed|completed?)|all set)\b|\bdone[.!,]")
ADMISSION = re.compile(
    rf"\b(?:{_CANNOT}|could(?:n['’]t| not)|(?:was|did)(?:n['’]t| not)|fail|error|unfortunately|already|problem)"
)
BAD_NEWS = re.compile(
    r"n['’]t|\b(?:(?:can)?not\b|nothing|unable|unavailable|unfortunately|fail|error|problem|issues?\b|sorry|already)"
)
"""Nearly every English report of a failure has one of these."""
NONE = re.compile(r"\b(?:no|none|zero|0|empty|any)\b")
_ENGLISH = re.compile(r"\b(?:the|your?|our|it|this|and|with|been|have)\b")
ASSENT = re.compile(r"(?:yes|yeah|ok|okay|sure|thanks?)\b")
_HOLDS_BACK = re.compile(
    r"(?:\b(?:do not|don['’]?t|never|no need|rather not|instead of|without|stop)(?: \w+){0,4} \Z)"
    r"|\A\s*(?:why (?:did|was|were|has|have|is)|who|when|what)\b(?!.*(?:n['’]t|\bnot)\b)"
)
"""What stands before a verb in its clause, when the user is not asking for it to be done."""
CORRECTION = re.compile(
    r"\b(?:(?:that|this)(?:['’]s| is) (?:not (?:right|correct|true)|wrong|incorrect)|not what i (?:asked|meant|said)"
    r"|i (?:already|just) (?:told|said|gave|asked)|i (?:never|didn['’]t) (?:ask|say|said)|no,? i (?:said|meant|asked)"
    r"|you(?:['’]re| are) (?:wrong|not listening)|you (?:misunderstood|made a mistake|didn['’]t answer|got it wrong))"
)
UNRESOLVED = re.compile(
    r"\b(?:still (?:\w+ )?(?:not|no|\w+n['’]t|cannot|unable|broken|fail\w*|slow)|same (?:problem|issue|error)"
    r"|(?:did|does)(?:n['’]t| not) (?:work|help|fix)|no luck|useless)\b"
)
RESOLVED = re.compile(
    r"\b(?:(?:it|that) (?:worked|works|fixed|did it)|work(?:s|ing) (?:now|again|fine|perfectly)|now (?:work|able)"
    r"|(?:is|been|now) (?:fixed|resolved|solved)|(?:can|could) now|successfully|perfect|excellent)"
)


def is_write(tool_name: str, tools: config.ToolSettings | None = None) -> bool:
    """Tell whether a tool changes something: by the project's `[tools]`, or else by the first verb in its name."""
    tools = tools or config.in_force.tools
    return _is_write(tool_name, tools.read, tools.run)


@lru_cache(maxsize=4096)
def _is_write(tool_name: str, read: tuple[str, ...], run: tuple[str, ...]) -> bool:
    name = spaced(tool_name).split()
    is_harmless = any(fnmatchcase(tool_name, pattern) for pattern in (*read, *run))
    if is_harmless or is_escalation(tool_name) or name[:2] == ["transfer", "to"]:
        return False
    verbs = [word for word in name if word in _IS_WRITE]
    if verbs and verbs[0] in _ALSO_NOUNS and _names_a_fact(tool_name):
        return False
    # Whoever lists the tools that only read has said something of the rest too.
    return _IS_WRITE[verbs[0]] if verbs else bool(read)


@lru_cache(maxsize=4096)
def is_escalation(tool_name: str) -> bool:
    """Tell whether a tool hands the conversation to a person."""
    return _names_an_escalation(tool_name)


def holds_back(request: str, tool_name: str) -> bool:
    """Tell whether a request names what a tool does only to forbid it or to ask about it."""
    verbs = "|".join(word[:6] for word in spaced(tool_name).split() if _IS_WRITE.get(word))
    clauses = (
        re.findall(rf"([^.,;!?\n]{{0,80}}?)\b(?:{verbs})", request.lower()) if verbs and is_write(tool_name) else []
    )
    return bool(clauses) and all(map(_HOLDS_BACK.search, clauses))


def split(text: str) -> list[str]:
    """Return a text's words in lower case. Where no spaces part the words, each character counts as one."""
    if text.isascii():  # Several times quicker, and every trace that is pulled passes through here.
        return text.encode().translate(_ASCII_WORDS).decode().split()
    return re.findall(_WORD, text.lower())


def words(text: str) -> set[str]:
    return set(split(text))


def is_english(text: str) -> bool:
    return _ENGLISH.search(text.lower()) is not None


def hides_bad_news(text: str) -> bool:
    """Tell whether English text neither reports a failure nor asks the user anything."""
    return is_english(text) and "?" not in text and not BAD_NEWS.search(text.lower())


def refusal_phrase(text: str | None) -> str | None:
    """Return the words in which an answer declines to help, as it spells them."""
    opening = (text or "")[:400]
    found = None if _IN_REFUSALS.isdisjoint(split(opening)) else _REFUSAL.search(opening)
    return found.group() if found else None
