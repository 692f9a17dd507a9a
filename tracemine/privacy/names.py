"""People's names in scripts with capitals, by the words around them and by lists. A doubtful name counts as a name."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from tracemine.privacy import languages, meaning, vocabulary
from tracemine.privacy.hits import LETTERS, UPPER, Hit, fold, matches, places, quick, words
from tracemine.privacy.meaning import stem

Sort = Literal["name", "either", "place", "proper", "unknown", "word"]
"""`either` is a word that is also a common name (Brown); `proper` is in the dictionary with a capital (Spanish)."""
Cue = Literal["sure", "likely"]

_WORD = r"[^\W\d_]++(?:(?:-|'(?![sdmt]\b|ll\b|re\b|ve\b))[^\W\d_]++){0,2}+"
_CAPITAL = rf"(?:[{UPPER}]\.(?= [{UPPER}])|(?=[{UPPER}]){_WORD})"
_PARTICLE = "|".join(sorted(vocabulary.PARTICLES))
_RUN = re.compile(
    rf"(?=[{UPPER}])(?<![A-Za-zÀ-ſ\d_/\\@])(?<!\w[.']){_CAPITAL}"
    rf"(?: {{1,2}}(?:(?:{_PARTICLE}) ){{0,2}}{_CAPITAL}){{0,7}}(?![\w@])"
)
_PART = re.compile(_WORD)
_TWO_WORDS = re.compile(rf"({_WORD}(?:'s)?)(?: ((?=[{UPPER}]){_WORD}(?:'s)?))?")
_FREE_WORD = re.compile(rf"(?<![\w./@'-]){_WORD}(?![\w/@]|\.\w)")

_HONORIFICS = words("""
    mr mrs ms mx dr prof herr herrn frau monsieur madame mme señor señora sra senhor senhora signor signora dhr mevrouw
    господин госпожа doña dona sig pani pana panem pak ibu bapak""")
_NAMING = words("""
    m-appelle me-llamo ich-heiße ich-heisse name-ist mi-chiamo me-chamo nome-é nombre-es меня-зовут ik-heet naam-is
    nazywam-się na-imię benim-adım nama-saya atas-nama jag-heter je-soussigné je-soussignée""")
_NAME_OWNERS = words("""
    my his her your s first last full middle given family maiden legal passenger customer patient holder guest""")
_INTRODUCERS = words("""
    name named am m im dear hi hello hey thanks regards sincerely cheers miss attn signed under tell ask wife husband
    nephew niece aunt uncle cousin grandson granddaughter neighbor neighbour tia tio spouse partner son daughter
    mother father mom dad brother sister friend colleague passenger patient customer user
    guest cardholder holder recipient payee sorry cc email witness hallo bonjour hola olá ciao merci gracias danke soy
    suis bin sono sou привет здравствуйте tochter sohn mann mutter vater fille fils mari femme mère père hija hijo
    esposa marido madre padre filha filho mãe pai figlia figlio moglie marito dochter zoon córka syn żona mąż жена
    муж мужу дочь сын eşim kızım oğlum babam annem mum mummy mama mamma papa grandma grandpa roommate coworker
    boyfriend girlfriend schwester bruder frère sœur hermano hermana irmão irmã fratello sorella мама сестра брат""")
_FAREWELLS = words("""
    regards cheers gruß gruss grüße lg vg mfg groet groetjes mvh hilsen cordialement bises saludo saludos abraço abraços
    saluti pozdrawiam уважением""")
_INTRODUCING_PAIRS = words("call-me this-is it-s thank-you speak-to spoke-to spoke-with talked-to signed-by hier-ist")
_SPEAKS = re.compile(r", (?:can|could|please|I)\b| (?:said|says|asked|told|called|wrote|wants|lives)\b")
_ACTS = re.compile(r"'s |: |(?:,| and) [A-Z]| (?!(?:th\w+|an?|my|me|it|all|your)\b)[a-z]")
_THING_BEFORE = re.compile(
    r"(?i)(?:\b(?:the|an?|my|your|our|this|in|near|on|at|via|us(?:e|ing)|into|try|about|play|watch|take|install|open"
    r"|click|continue|start|una?|meine?)|\d|\bv\.?) [*\"']*$"
)
_THING_AFTER = re.compile(
    r" ?\([A-Z]{3}\)|,? \(?(?i:airport|international|intl|inc|llc|ltd|corp|bank|hotel|hospital|clinic|university|plan"
    r"|app|store|street|avenue|enterprises|industries|group|company|labs)\b"
    r"| (?:api|sdk|cli|cluster|server|pod|sidecar|operator|library|package|module|plugin|config|dashboard|logs)\b"
    r"| as (?:un)?(?:read|done|\w+ed)\b"
    r"|(?:'s?)?(?: [A-Z]\w+)? (?i:disease|syndrome|sign|\w+itis|\w+oma|catheter|scale|theorem|equation"
    r"|algorithm|distance|prize|theat(?:re|er)|museum|college|school|stadium|cafe|restaurant|salon|center|centre)\b"
    r"| v\.? "
)
_ACRONYM = re.compile(r" (?!DOB|MRN|SSN)[A-Z]{3}\b")
_DRUG = re.compile(
    r".{3,}(?:pril|olol|statin|formin|cillin|mycin|azole|sartan|dipine|oxetine|profen|mab|azepam|thiazide|oxacin|pentin"
    r"|tidine|isone|terol|oxine|aline)"
)
_SURNAME = re.compile(
    r".{3,}(?:[oe]va?|(?<!ai)s[eo]n|dottir|sk[iay]|[iy]ch|ic|enko|escu|poulos|zadeh|stein|berg|mann?|ez"
    r"|(?:[ое]в|ин|вич)(?:|а|у|ои|ым)|вн[аеуы])"
)
_SURNAME_FIRST = re.compile(
    rf"([A-Z](?<!\w.)[A-Z]{{3,30}})(?:, |/)((?=[A-Z]\w{{3}}){_WORD})(?![/.]\w)( M(?:RS?|S|ISS)\b)?"
)
_SIGNED = re.compile(rf"(?:[.!?,]\s+|\n)(?:\w+ )?(?i:{'|'.join(sorted(_FAREWELLS))}),?\s+({_WORD})\.?\s*$")
_ANNOUNCED = re.compile(
    rf"\b(?:it'?s|this is) ({_WORD})(?<!ing)(?= here\b| from [a-z]+[,.])|\b([A-Z]\w+)s-(?:iPhone|iPad|MacBook)"
)
_MAILBOX = re.compile(rf"({_CAPITAL}(?:,? {_CAPITAL}){{0,3}})\"? <\0")
_FAMILIAR = re.compile(r"\b(?:[a-z']+, \|[.!?]|(?:for|with|to|tell|ask) \|(?! of\b))|\|'s ")
"""The words around a given name that is spoken to, dealt with or owns something, with a bar in its place."""
_IN_A_NAME = re.compile(rf" (?:(?:\w\.|[^\Wyeiи]|{_PARTICLE}) ){{0,2}}")
"""An initial or a particle, but no "and"."""
_FIRST_NAMES_TOO = words("will may april june bill")


def find_names(text: str, question: str) -> Iterator[Hit]:
    """Yield each word of each name. `question` is what the text answers, if anything."""
    if len(text) < 60 and re.search(r"\b(?:sur)?name\b", question):
        parts = list(_FREE_WORD.finditer(text.partition(",")[0]))
        if len(parts) < 5 and all(_word(part[0]).sort != "word" for part in parts):
            yield from (Hit(*part.span(), "person", guess=True) for part in parts)
    for named in _MAILBOX.finditer(text) if " <\0" in text else ():
        parts = list(_PART.finditer(text, *named.span(1)))
        if all(_word(part[0]).is_possible for part in parts):
            yield from (Hit(*part.span(), "person") for part in parts)
    for filed in _SURNAME_FIRST.finditer(text) if ", " in text or " M" in text else ():
        sorts = {_word(filed[1]).sort, _word(filed[2]).sort}
        if filed[3] or (sorts <= {"name", "unknown"} and "name" in sorts and "," in filed[0]):
            yield from (Hit(*filed.span(group), "person", guess=True) for group in (1, 2))
    is_foreign = cache(lambda: languages.is_foreign(text, fewest=2))
    things: set[str] = set()
    for run in quick(_RUN, text).finditer(text):
        # Most runs are a sentence's first word.
        if " " in run[0] or _word(run[0]).is_possible or text.endswith(("is ", ". ", ": "), 1, run.start()):
            yield from _in_run(text, *run.span(), is_foreign, things)
    yield from _in_lower_case(text, cache(lambda: languages.is_foreign(text)))
    announced = matches(_ANNOUNCED, text, places(("its ", "it's ", "this is ", "s-iP", "s-Mac"), text), 50)
    for named in (*announced, *(_SIGNED.finditer(text, max(0, len(text) - 50)) if text[-1:].islower() else ())):
        start, end = named.span(named.lastindex or 0)
        if _word(text[start:end]).sort in ("name", "unknown"):
            yield Hit(start, end, "person", guess=True, weak=True)


class _Word(NamedTuple):
    sort: Sort
    is_given: bool
    is_possible: bool
    """It can be a name where one is expected, as Will and Hope can."""
    is_capitals: bool


def _sort(word: str) -> Sort:
    folded = fold(word)
    if len(parts := re.split("[-']", word)) > 1:
        sorts = {_sort(part) for part in parts if len(part) > 1} or {"word"}
        ranked: tuple[Sort, ...] = ("word", "place", "name")
        return next((sort for sort in ranked if sort in sorts), "unknown")
    if folded in vocabulary.NEVER_NAMES or len(folded) < 2:
        return "word"
    if vocabulary.is_ordinary(folded):
        return "either" if vocabulary.is_common_name(folded) and stem(folded) not in meaning.MEANINGS else "word"
    if vocabulary.is_place(folded):
        return "place"
    if vocabulary.is_name(folded):
        return "name"
    if word.lower() in _INTRODUCERS:
        return "word"
    if vocabulary.is_proper_noun(folded):
        return "place" if vocabulary.is_public(folded) else "proper"
    if folded > "\u036f" and languages.is_foreign_word(folded):
        return "word"
    if folded > "\u036f" and any(vocabulary.is_given(folded[:-1] + ending) for ending in ("", "а", "я", "ь", "и")):
        return "name"  # In another grammatical case.
    if _DRUG.fullmatch(folded) or re.search(r"(?<!^M)(?<!^Ma)[a-z][A-Z]|[A-Z]{2}(?:s$|[A-Z][a-z]{3})|.Error$", word):
        return "word"
    is_word = vocabulary.is_derived(folded) or vocabulary.is_public(folded)
    return "name" if _SURNAME.fullmatch(folded) else "word" if is_word else "unknown"


@lru_cache(maxsize=65_536)
def _word(word: str) -> _Word:
    folded, sort = fold(word), _sort(word)
    is_label = stem(folded) in meaning.MEANINGS and not vocabulary.is_common_name(folded)
    is_listed = folded not in vocabulary.NEVER_NAMES and not is_label and vocabulary.is_name(folded)
    is_possible = sort != "word" or is_listed or folded in _FIRST_NAMES_TOO
    # The long lists hold Gift and Silver as given names; the dictionary capitalises only the real ones.
    is_given = is_possible and vocabulary.is_given(folded) and (sort != "word" or vocabulary.is_proper_noun(folded))
    return _Word(sort, is_given, is_possible, len(word) > 1 and word.isupper())


def _cue(before: str) -> Cue | None:
    """Return how firmly the words before announce a name."""
    *_, third, second, last = "", "", "", *LETTERS.findall(before.lower())
    gap = before[len(before.rstrip(" \n*\"',.:=?!")) :]
    if not gap or not before[: -len(gap)][-1:].isalpha():
        return None
    if last in _HONORIFICS:
        return None if "," in gap or re.search(r"\d \w", before) else "sure"
    if "." in gap:
        return None
    if f"{second}-{last}" in _NAMING:
        return "sure"
    if last in ("is", "was", "s") and (second in _INTRODUCERS or second == "surname"):
        second, last = third, second
    if last == "surname" or (last == "name" and second in _NAME_OWNERS and "," not in gap):
        return "sure"
    if second == "named" and last in ("him", "her"):
        return "sure"
    return "likely" if last in _INTRODUCERS or f"{second}-{last}" in _INTRODUCING_PAIRS else None


def _after_cue(run: list[str], cue: Cue, after: str) -> int:
    """Return how many of the words after a cue are the name."""
    first = _word(run[0])
    if cue == "sure":
        fits = [_word(word).is_possible or fold(word) not in vocabulary.NEVER_NAMES for word in run]
    else:
        # "Thanks, Will" but not "Hi, Will you help?"
        signs = first.is_given and (len(run) > 1 or not re.match(r" \w", after))
        is_name = (first.sort in ("name", "unknown", "either") or signs) and not (first.is_capitals and len(run[0]) < 4)
        fits = [is_name, *(len(word) == 1 or _word(word).is_possible for word in run[1:])]
    return min([*fits, False].index(False), 4)


def _is_full_name(first: str, second: str) -> bool:
    one, two = _word(first), _word(second)
    if one.is_capitals or two.is_capitals:
        # Two airport codes can spell two names.
        is_alike = one.is_capitals == two.is_capitals
        if is_alike and min(len(first), len(second)) > 4 and (one.sort, two.sort) == ("unknown", "name"):
            return True
        return (
            one.sort == "name"
            and (
                two.sort in ("name", "either") or (is_alike and one.is_given and len(first) > 3 and two.sort != "word")
            )
            and (len(second) > 3 or (is_alike and len(first) != len(second)))
        )
    if one.sort in ("name", "unknown"):
        return two.sort not in ("word", "place") or (one.is_given and two.is_possible)
    if one.is_given:
        return two.sort in (("name", "either") if one.sort == "word" else ("name", "either", "unknown", "proper"))
    return one.sort in ("either", "proper") and two.sort in ("name", "unknown")


def _full_name(run: list[str]) -> int:
    """Return how many words make a full name at the start of the run, initials included."""
    second = next((place for place in (1, 2) if place < len(run) and len(run[place]) > 1), 0)
    has_initial = second == 2 and len(run[0]) > 1 and _word(run[2]).sort in ("name", "unknown")
    if not second or not (has_initial or _is_full_name(run[0], run[second])):
        return 0
    more = [_word(word).sort in ("name", "either", "unknown") for word in run[second + 1 : 4]]
    return second + 1 + [*more, False].index(False)


def _is_lone_name(spelt: str, before: str, after: str) -> bool:
    word = _word(spelt)
    if word.sort == "proper":
        return bool(_SPEAKS.match(after))
    if word.sort == "place" and word.is_given:
        # "Sydney said so" and "Take care, Sofia!", but not "London, please" or "your destination, Sydney."
        last = re.search(r" ([a-z]+), $", before)
        is_addressed = last and stem(last[1]) not in meaning.MEANINGS and after[:1] in ("!", ".")
        return bool(is_addressed or (after[:1] == " " and _SPEAKS.match(after)))
    if word.sort in ("word", "place") or word.is_capitals or len(spelt) < 3 or re.match(r" ?\d", after):
        return False
    if word.sort == "name":
        return word.is_given or not before.endswith((" in ", " near "))
    is_subject = _SPEAKS.match(after) or _ACTS.match(after)
    return (word.is_given or word.sort == "unknown") and bool(is_subject or re.search(r"[\w,(] ?$", before))


def _brand(before: str, text: str) -> int:
    """Return how many words at the start of the text are a brand, its product, a place or somebody famous."""
    is_product = before.endswith(" ") and before[:-1].rpartition(" ")[2].lstrip("*(").lower() in vocabulary.MAKERS
    if not (named := _TWO_WORDS.match(text)):
        return 0
    first, second = fold(named[1]), named[2] or ""
    both = f"{first}_{fold(second)}"
    if both.replace("_", "-") in vocabulary.NAMESAKES or (second and vocabulary.is_public(both.removesuffix("'s"))):
        return 0 if _SPEAKS.match(text, named.end()) else 2
    if not (is_product or first in vocabulary.NAMESAKES) or _SPEAKS.match(text, named.end(1)):
        return 0
    # "Dyson Airwrap" is a product, but "Dyson Garcia" and "Google Olga Petrenko" name people.
    sort = _word(second).sort if second else "word"
    if sort == "unknown" and not is_product:
        return 2
    return int(sort == "word" or (sort in ("place", "proper") and not is_product))


def _is_a_things(text: str, parts: list[re.Match[str]]) -> bool:
    """Say whether what follows shows it to be a thing's: Corp, disease, an acronym. "Emma's school" is Emma's."""
    follows = next(filter(None, (_THING_AFTER.match(text, part.end()) for part in parts[-2:])), None)
    if _word(parts[0][0]).is_given:
        return bool(follows and re.match(r"(?:'s?)? (?:[A-Z]|as |v)", follows[0]))
    return bool(follows or (len(parts) == 1 and _ACRONYM.match(text, parts[0].end())))


def _is_something(text: str, parts: list[re.Match[str]], before: str, is_foreign: Callable[[], bool]) -> bool:
    """Say whether what looks like a name is used as a thing's or a place's."""
    first, *others = named = [_word(part[0]) for part in parts]
    is_unlisted = all(word.sort != "name" for word in named) and not (first.is_given and others)
    if _is_a_things(text, parts) or (is_unlisted and _THING_BEFORE.search(before)):
        return True
    # Where the dictionary knows no word, an unknown one is no sign of a name, and every German noun has a capital.
    is_noun = (is_unlisted and not others) or before[-2:-1].isdecimal()
    is_noun |= not first.is_given and any(word.sort != "name" for word in named) and languages.is_german(text)
    return is_foreign() and (is_noun or languages.is_foreign_word(fold(parts[0][0])))


def _in_run(text: str, start: int, end: int, is_foreign: Callable[[], bool], things: set[str]) -> Iterator[Hit]:
    """Yield the names in a run of capitalised words."""
    parts = [part for part in _PART.finditer(text, start, end) if not part[0].islower()]
    while parts:
        run, size = [part[0] for part in parts], 0
        before, after = text[max(0, parts[0].start() - 28) : parts[0].start()], text[parts[0].end() : end + 20]
        cue = _cue(before) if _word(run[0]).is_possible or fold(run[0]) not in vocabulary.NEVER_NAMES else None
        if cue and (size := _after_cue(run, cue, after)) and (cue == "sure" or not _is_a_things(text, parts[:size])):
            # "Hi Maria" is somebody, but "ask Zendesk" and "I am Spartacus" need not be.
            is_weak = cue != "sure" and not _word(run[0]).is_given
            yield from (Hit(*part.span(), "person", cue != "sure", is_weak) for part in parts[:size])
        elif not (size := _brand(before, text[parts[0].start() : end + 20])) and _word(run[0]).is_possible:
            is_alone = parts[0].span() == (start, end) or _word(run[0]).sort == "name"
            size = _full_name(run) or (is_alone and _is_lone_name(run[0], before, after))
            if size and _is_something(text, parts[:size], before, is_foreign):
                things.update(run[:1] if _word(run[0]).sort == "unknown" else ())
                size = 1 if size > 2 and is_foreign() else size  # A name may follow a sentence's first word.
            elif size and run[0] not in things:
                # No list tells a customer from a singer or a song, but those are seldom on first-name terms.
                is_lone = len(run) == 1 and _word(run[0]).sort != "either"
                is_weak = not (is_lone and _word(run[0]).is_given and _FAMILIAR.search(f"{before}|{after[:4]}"))
                is_weak &= not (parts[0].start() < 12 and text.startswith((" here,", " here."), parts[size - 1].end()))
                yield from (Hit(*part.span(), "person", guess=True, weak=is_weak) for part in parts[:size])
        del parts[: size or 1]


def _in_lower_case(text: str, is_foreign: Callable[[], bool]) -> Iterator[Hit]:
    """Yield the names that were typed without capitals: after a cue, or anywhere in a short English text."""
    is_chat, name_end, is_guess, is_weak = len(text) < 2000 and " " in text, -9, True, True
    if is_chat and all(_word(word).sort == "word" for word in LETTERS.findall(text) if word.islower()):
        return
    cues = () if is_chat else places(("name is ", "name's ", " am ", "'m ", "his is ", "mr ", "mrs ", "dr "), text)
    for part in _FREE_WORD.finditer(text) if is_chat else matches(_FREE_WORD, text, cues, 30):
        spelt, start = part[0], part.start()
        if not spelt.islower() or (word := _word(spelt)).sort == "word" or spelt in vocabulary.PARTICLES:
            continue
        if name_end > 0 and _IN_A_NAME.fullmatch(text, name_end, start):
            is_name = word.sort == "name" or not (is_foreign() and languages.is_foreign_word(fold(spelt)))
        else:
            cue = _cue(text[max(0, start - 28) : start])
            is_known = word.is_given and (len(spelt) > 4 or (len(spelt) > 2 and vocabulary.is_proper_noun(fold(spelt))))
            is_name = cue == "sure" or (
                word.sort == "name" and (cue is not None or (is_known and is_chat and not is_foreign()))
            )
            is_guess, is_weak = cue != "sure", cue is None
        if is_name:
            name_end = part.end()
            yield Hit(start, name_end, "person", is_guess, is_weak)
