"""What an agent's answer asks of the user, and whether a user's turn adds anything. The phrases are English."""

import re
from typing import Literal

from tracemine.config import ToolSettings
from tracemine.traces.arguments import looks_like_an_id, words_in
from tracemine.traces.phrases import is_write

Asking = Literal["details", "consent", "anything else"]

_SENTENCE = re.compile(r"[^.!?？؟。\n]+(?:[.!?？؟。]+(?!\d)|\.\d[^!?\n]*[.!?]?)?")
_REQUEST = re.compile(
    r"[?？؟]|\b(?:please|kindly) (?:\w+ )?(?:confirm|provide|share|send|give|tell|specify|choose|select|reply|let me)"
    r"|\blet (?:me|us) know\b|\bi(?:['’]ll| will| just| first| also)? need (?:you|the|an?\b|to know)"
    r"|\byes ?(?:/|or) ?no\b|\b(?:reply|respond|say|type|answer) (?:with )?\W{0,3}yes\b|^\W*confirm\b"
    r"|\bonce you confirm"
)
_CLOSER = re.compile(
    r"\b(?:anything|something|what) else\b|\b(?:other|further|more|any) (?:questions?|assistance|help|concerns)\b"
)
_CONSENT = re.compile(
    r"\b(?:proceed|go ahead|shall (?:i|we)|should i|(?:like|want) me to|yes|your (?:confirmation|approval|consent))\b"
    r"|\bconfirm\b(?! (?:your|which|what)\b| the (?:\w+ )?(?:id|number|code)\b)"
    r"|^\W*(?:is|does|would) (?:this|that|everything)\b(?! all)"
)
_DETAILS = re.compile(
    r"\b(?:wh(?:at|ich|en|ere|o|y)|how|provide|share|specify|(?:tell|give|send) (?:me|us)|need|have (?:your|the|an?)"
    r"|confirm (?:your|the))\b"
)
_OPEN_QUESTION = re.compile(
    r"^\W*(?:wh(?:at|ich|en|ere|o)|how)\b|\b(?:provide|share|specify) (?:me with )?(?:your|the)\b"
)
_PARTING = re.compile(
    r"\b(?:thanks?|thx|appreciate|(?:good)?bye|that(?:['’]s| is| will be|['’]ll be) (?:all|it|everything)|never ?mind"
    r"|have a (?:good|great|nice|wonderful)|take care|cheers|nothing (?:else|more)"
    r"|gracias|merci|danke|obrigad[oa]|grazie)\b|###|תודה|谢谢|ありがとう"
)
_WISH = re.compile(
    r"[?？؟]|\b(?:please|yes|go ahead|proceed|i(?:['’]d| would) (?:\w+ )?(?:like|prefer|rather)"
    r"|i (?:also |still |just )?(?:want|need)|let['’]s|can you|could you|(?:go|going) with|instead|my [\w ]{1,30} is)\b"
)
_ASSENT = re.compile(r"\W*(?:yes|yeah|yep|ok|okay|sure|confirm(?:ed)?|go ahead|please (?:do|proceed|go ahead)|do it)\b")
_NOD = re.compile(r"(?:\W*(?:ok(?:ay)?|great|good|cool|fine|perfect|alright|got it|i see|understood|no(?:pe)?)\b)+\W*")
_END = 1500
"""A question that waits for an answer stands in this many last characters."""


def asking(answer: str | None) -> Asking | None:
    """Return what an answer waits for. A question with no sign, as in another language, is taken to want a yes."""
    sentences = [one for one in _SENTENCE.findall((answer or "")[-_END:].lower()) if _REQUEST.search(one)]
    questions = [one for one in sentences if not _CLOSER.search(one) or _CONSENT.search(one)]
    if not questions:
        return "anything else" if sentences else None
    if any(_CONSENT.search(one) and not _OPEN_QUESTION.search(one) for one in questions):
        return "consent"
    return "details" if any(map(_DETAILS.search, questions)) else "consent"


def is_goodbye(said: str | None) -> bool:
    text = (said or "")[:_END].lower()
    verbs = re.findall(r"(?:^|[.!,] )(\w+) (?:it|my|the|this|that|them)\b", text)
    gives_an_order = any(is_write(verb, ToolSettings()) for verb in verbs)
    has_an_id = any(map(looks_like_an_id, words_in(text)))
    return bool(_PARTING.search(text)) and not (_WISH.search(text) or gives_an_order or has_an_id)


def is_a_nod(said: str | None) -> bool:
    """Tell whether a turn only acknowledges the answer before it."""
    return bool(_NOD.fullmatch((said or "")[:100].lower()))


def is_assent(said: str | None) -> bool:
    """Tell whether a turn opens with a yes, and so leans on what was asked before it."""
    return bool(_ASSENT.match((said or "").lower()))
