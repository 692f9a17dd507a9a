"""What a text's wording shows: that it is for a person, a program's note, or a template with a request in it."""

import re
from collections.abc import Iterator

from tracemine.traces.arguments import is_prose

_USER = r"(?:user|customer|human|client|student|patient|employee|caller)(?:'s)?"
_LABEL = (
    rf"(?:(?:current|latest|new|original|follow.?up) )?(?:(?:{_USER}[ _])?(?:question|query|request|message|input)"
    rf"|(?:current )?{_USER}[ _](?:command|task|prompt|instruction|inquiry|goal)"
    rf"|{_USER}(?: asks| asked| says| said| wrote)?|q|pregunta|pergunta|frage|domanda|вопрос|(?:用户)?问题|質問|질문)"
)
_LABELLED = re.compile(
    rf"^[#* ]{{0,6}}({_LABEL})(?: ?\**[:\uff1a]\**|\n)\s*+(.+(?:(?<![?\uff1f])\n(?![\w #*]{{1,20}}[:\uff1a]).+)*)"
    rf"|<({_LABEL})>([^<]++)</",
    re.IGNORECASE | re.MULTILINE,
)
_DELIMITED = re.compile(r'(?:<[\w-]+>|("""|```|"))(.+)(?(1)\1|</[\w-]+>)', re.DOTALL)
_TAGGED_BLOCK = re.compile(r"^<([a-zA-Z]+[_-][\w-]+|context|memory)>(?:(?!<\1>).)*?</\1>$", re.DOTALL | re.MULTILINE)
_ENDS_ON_A_LABEL = re.compile(rf"\b{_LABEL}\W{{0,2}}[:\uff1a>][\s*\"']*$", re.IGNORECASE)
_ORDERS = re.compile(
    r"\s*(?:you are (?:an?|the)\b"
    r"|(?:summari[sz]e|classify|rewrite|extract|answer|given|based on|use|analy[sz]e)\b[^\n]{0,300}\n\s*\S)",
    re.IGNORECASE,
)
_MATERIAL = re.compile(
    r"^[#*<\[ ]{0,6}(?:\w+ ){0,2}(?:context[oe]?|kontext|documents?|sources|passages|excerpts|资料|上下文)"
    r"(?: \w+){0,3}\**[:\uff1a>\]\n]",
    re.IGNORECASE | re.MULTILINE,
)
_HEADING = re.compile(r"^\w[\w ]{0,24}[:\uff1a](?!//)", re.MULTILINE)
CHORE = re.compile(
    r"\b(?:generate|create|write|suggest|give)\b[^.\n]{0,60}\b(?:title|follow.?ups|(?:follow.?up|related) questions)\b"
    r"|\bask next\b"
    r"|\bextract\b[^.\n]{0,60}\b(?:memor(?:y|ies)|facts|preferences)\b|\bupdate\b[^.\n]{0,30}\bmemor(?:y|ies)\b"
    r"|\bsummari[sz]e (?:the|this) (?:\w+ )?(?:conversation|chat|exchange)\b"
    r"|\byou are an? [\w -]{0,30}(?:evaluator|judge|grader|critic)\b"
    r"|\b(?:rate|score|grade|evaluate) (?:the|this) (?:\w+ )?(?:answer|response|reply)\b",
    re.IGNORECASE,
)
_CODE = re.compile(r"\s*(?:[{\[]\s*[\"'{\[(\d\]}](?!\d*\] \w)|```(?:json|sql)|(?:SELECT|WITH|MATCH|INSERT|UPDATE)\s)")
_DONE = re.compile(
    r"\b(?:ok|done|success\w*|succeeded|complete|finish|end|true|false|started|starting|running|sent|built|ran|written"
    r"|(?:complet|finish|process|generat|handl|sav|stor|queu|post|deliver|answer|stream|receiv|retriev|return|execut"
    r"|logg|rout|append|accept|respond|repli|record|persist|publish)(?:ed|ing)|__end__)\b",
    re.IGNORECASE,
)
_OF_THE_RUN = re.compile(
    r"\b(?:request|response|reply|answer|message|chat|turn|pipeline|workflow|graph|webhook|query|task|job|run|step|agent"
    r"|user|stream|char(?:acter)?|token|row|document|chunk|result|analysis|conversation|event|error)s?\b",
    re.IGNORECASE,
)
_RECORD = re.compile(r"\S*/\S+\.\w{2,4}|[\da-f-]{24,}|[a-z]+[_.-]\w*\d\w*")
PERSONAL = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Yy]our?|[Ss]orry|[Pp]lease|[Tt]hanks?)\b")
ABOUT_THE_CHAT = re.compile(r"The (?:user|assistant|response|reply|draft|answer(?= is (?:correct|complete|accurate)))")


def is_data(text: str) -> bool:
    return bool(_CODE.match(text))


def is_sentence(text: str) -> bool:
    return not is_data(text) and (text.count(" ", 0, 200) >= 3 or is_prose(text))


def is_note(text: str) -> bool:
    """Tell what a program says of its own work, or the record that it made, from words for a person."""
    if len(text) > 100 or is_question(text):
        return False
    is_ours = text.count(" ") < 3 or (_OF_THE_RUN.search(text) and not re.search(r"\b(?:I|[Ww]e|[Ss]orry)\b", text))
    return bool((is_ours and _DONE.search(text)) or _RECORD.fullmatch(text))


def is_for_a_person(text: str) -> bool:
    """Tell a reply, however short, from data, a label or a program's note."""
    return (is_sentence(text) or text.rstrip().endswith((*".!?\u3002\uff01\uff1f",))) and not (
        is_data(text) or is_note(text)
    )


def is_question(text: str) -> bool:
    return text.rstrip().endswith(("?", "\uff1f", "\u061f"))


def is_template(text: str) -> bool:
    """A user may write like this too, so it is weak evidence."""
    is_a_form = "\n" in text and (text.rstrip().endswith(":") or len(_HEADING.findall(text)) > 1)
    return is_a_form or bool(_ORDERS.match(text) or _MATERIAL.search(text) or _untagged(text))


def _untagged(prompt: str) -> str | None:
    """Return the words beside blocks in tags, which is how a program often adds its own."""
    # Each tag that is never closed costs a search to the end.
    bare = _TAGGED_BLOCK.sub("", prompt).strip() if 0 < prompt.count("\n<") + prompt.count(">\n") < 100 else ""
    return bare if bare != prompt.strip() and bare in prompt and "</" not in bare else None


def is_labelled(value: str, prompt: str) -> bool:
    """Tell whether the prompt calls this value the user's."""
    return bool(_ENDS_ON_A_LABEL.search(prompt.rpartition(value)[0][-40:]))


def fills(value: str, prompt: str) -> bool:
    """Tell a value that fills a template from some words of a sentence, such as a search for a part of it."""
    before, found, after = prompt.rpartition(value)
    stands_apart = before.rstrip(" ")[-1:] in "\n:\uff1a=>\"'" if before else after.startswith("\n")
    return bool(found) and len(prompt) > len(value) + 5 and stands_apart


def fillings(prompt: str, others: list[str]) -> Iterator[str]:
    """Yield what may be the request in a prompt: a labelled text, a question at an end, a line that another shares."""
    is_made = is_template(prompt)
    for label, text, tag, tagged in _LABELLED.findall(prompt)[-1:]:
        if is_made or tag or re.match(_USER, label, re.IGNORECASE):
            text = (text or tagged).strip()
            yield inner[2].strip() if (inner := _DELIMITED.fullmatch(text)) else text
            return
    if bare := _untagged(prompt):
        yield bare
    lines = [line.strip() for line in prompt.splitlines()[-50:]]
    if is_made:
        ends = [*filter(is_question, (prompt.partition("\n")[0], prompt.rstrip().rpartition("\n\n")[2]))]
        # A label in another language is known by the one question that follows it.
        asked = [line[found.end() :].strip() for line in lines if is_question(line) and (found := _HEADING.match(line))]
        yield from asked if len(asked) == 1 and all(asked[0] in end for end in ends) else ends
    for other in others:
        if prompt not in other and prompt[:20] != other[:20]:
            values = {line if line in other else line.partition(": ")[2] for line in lines}
            shared = [value for value in values if len(value) > 10 and fills(value, other)]
            yield from shared if len(shared := [*filter(is_question, shared)] or shared) == 1 else ()
