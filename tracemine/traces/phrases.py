"""What the words of a tool's name, an answer or a user's turn give away. The phrases are English."""

import re
from functools import lru_cache

from tracemine.traces.arguments import UNSPACED, naming, spaced

_WORD = rf"[^\W{UNSPACED}]+|[{UNSPACED}]"
_READS = """get list find search lookup look read fetch query retrieve check view show describe calculate compute think
    count estimate validate verify browse inspect preview track status info details"""
_WRITES = """create add insert update modify change edit set put patch write save delete remove cancel book reserve
    send post submit publish refund return exchange pay charge purchase buy place issue apply enable disable activate
    deactivate suspend resume reset restart close open approve reject assign schedule reschedule transfer move upload
    upgrade downgrade subscribe unsubscribe register grant revoke block unblock lock unlock deploy merge make renew
    toggle refill refuel recharge"""
_IS_WRITE = dict.fromkeys(_READS.split(), False) | dict.fromkeys(_WRITES.split(), True)
_FILLER = """about all also and any are but can could did does for from get good got had has have hello help hey his
    how its just like morning need not now one only our out please regards should some sorry thank thanks that the
    their them then there they this want was were what which who why will with would you your"""
FILLER = frozenset(_FILLER.split())
"""Words that say nothing of what a request is about."""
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


@lru_cache(maxsize=4096)
def is_write(tool_name: str) -> bool:
    """Tell whether a tool changes something, going by the first verb in its name."""
    verbs = (_IS_WRITE[word] for word in spaced(tool_name).split() if word in _IS_WRITE)
    return next(verbs, False) and not is_escalation(tool_name) and spaced(tool_name).split()[:2] != ["transfer", "to"]


@lru_cache(maxsize=4096)
def is_escalation(tool_name: str) -> bool:
    """Tell whether a tool hands the conversation to a person."""
    return _names_an_escalation(tool_name)


def words(text: str) -> set[str]:
    # Where no spaces part the words, each character counts as one.
    return set(re.findall(_WORD, text.lower()))


def is_english(text: str) -> bool:
    return _ENGLISH.search(text.lower()) is not None


def hides_bad_news(text: str) -> bool:
    """Tell whether English text neither reports a failure nor asks the user anything."""
    return is_english(text) and "?" not in text and not BAD_NEWS.search(text.lower())


def refusal_phrase(text: str | None) -> str | None:
    """Return the words in which an answer declines to help, as it spells them."""
    found = _REFUSAL.search((text or "")[:400])
    return found.group() if found else None
