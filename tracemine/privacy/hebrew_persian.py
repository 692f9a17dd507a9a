"""Names and addresses in Hebrew and Persian, where nothing has a capital and many names are ordinary words."""

import re
from collections.abc import Iterator

from tracemine.privacy import meaning, vocabulary
from tracemine.privacy.hits import Hit, fold, unusual
from tracemine.privacy.meaning import stem, without_prefixes

_WORD = re.compile(r"[א-ת\u0621-\u06d3][א-ת\u0621-\u06d3]*(?:['\"][א-ת]+)?'?")
_SURE_CUE = re.compile(
    r"""(?<!\w)(?:
        ו?שמי | קוראים\ ל[יוה] | השם\ שלי(?:\ הוא)? | על\ שם | ע"ש | שם(?:\ מלא|\ פרטי|\ משפחה|\ הלקוחה?)?:
        | [ולש]?(?:מר|גברת|גב'|ד"ר|עו"ד|פרופ')
        | (?:اسم|نام)(?:\ خانوادگی)?(?:\ من|م|:) | به\ (?:نام|اسم) | آقای | خانم | دکتر | مهندس | جناب | اینجانب
        | اسمی | باسم | السیدة? | أستاذة? | الدکتورة?
    )[\s:]+$""",
    re.VERBOSE,
)
_LIKELY_CUE = re.compile(
    r"(?<!\w)(?:בברכה|תודה|שלום|היי|אני|מדברת?|כאן|אשתי|בעלי|בני|בתי|تشکر|سپاس|احترام|سلام|من|همسرم|پسرم|دخترم"
    r"|[أا]نا|معک|ل?(?:زوجت?|ابنت?|أخت?|والدت?)ی)[\s,]+$"
)
_SURNAME = re.compile(r".{2,}(?:וביץ'?|סקי|שטיין|ברג|בוים|מן|סון|پور|زاده|نژاد|یان|نیا|فر|وند)|.{3,}[یי]|ال.{3,}")
_FAMILY = re.compile(r" ال\w{3,}ی\b")
_ADDRESS = re.compile(
    r"""(?<!\w)[בלמ]?( (?:רחוב|רח'?|שדרות|שד'|סמטת)\ (?:(?:[א-ת"']+\ ){1,3}|\d{3,4}\ )\d{1,4}\b(?:/\d+)?
                       (?:,?\ (?:דירה|קומה|כניסה)\ \w{1,3}\b)* )
    | (?:כתובת(?:\ שלי)?(?:\ היא|:)?\ |גרה?\ ב(?!רחוב)) ( (?:[א-ת"']+\ ){1,2}\d{1,3}\b(?:,?\ דירה\ \d+)? )
    | (?:آدرس|نشانی)(?:\ من|م)?:?\ ( \d{1,5}\ \w+ )
    | ( (?: (?:خیابان|بلوار|میدان|کوچه|بن\ ?بست|بزرگراه)\ (?:\w+\ (?=\w+,))?\w+[,\ -]*
          | (?:پلاک|واحد|طبقه)\ \d+[,\ -]* ){2,6}
        | (?:خیابان|بلوار|کوچه)\ \w+ | پلاک\ \d+ | (?:حی\ \w+,\ )?شارع\ (?:\w+\ ){1,3}\d{1,4}\b )""",
    re.VERBOSE,
)


def find_addresses(text: str) -> Iterator[Hit]:
    found = _ADDRESS.finditer(text) if _is_in(text) else ()
    return (Hit(*match.span(match.lastindex or 0), "address") for match in found)


def find_names(text: str) -> Iterator[Hit]:
    """Yield each word of each name, without the letters that Hebrew joins to its front."""
    for part in _WORD.finditer(text) if _is_in(text) else ():
        word, before = part[0], text[max(0, part.start() - 20) : part.start()]
        if _is_common(word):
            continue
        given = next((form for form in without_prefixes(word) if vocabulary.is_given(fold(form))), "")
        is_sure = bool(_SURE_CUE.search(before))
        # An Arabic family name shows that what was introduced before it is a given name.
        if not given and _FAMILY.match(text, part.end()) and _LIKELY_CUE.search(before):
            given = word
        if not (given or is_sure):
            continue
        second = _next_word(text, part.end())
        is_cued = is_sure or (given == word and bool(_LIKELY_CUE.search(before)))
        if not (is_cued or _is_uncued_name(word, given, second[0] if second else "")):
            continue
        yield Hit(part.start() if is_sure else part.end() - len(given), part.end(), "person", not is_sure)
        if second:
            ends_clause = not re.match(r" [^\W\dו]", text[second.end() : second.end() + 2])
            is_surname = vocabulary.is_surname(fold(second[0])) or _SURNAME.fullmatch(second[0])
            if is_surname or (ends_clause and given in (word, "")) or (given and is_cued):
                yield Hit(*second.span(), "person", not is_sure)


def _is_in(text: str) -> bool:
    return not text.isascii() and bool(_WORD.search(unusual(text)))


def _is_common(word: str) -> bool:
    return stem(word) in meaning.MEANINGS or not vocabulary.HEBREW_AND_PERSIAN.isdisjoint((word, word.lstrip("וو")))


def _next_word(text: str, end: int) -> re.Match[str] | None:
    word = _WORD.match(text, end + 1) if text[end : end + 1] == " " else None
    if word and word[0] in vocabulary.PARTICLES:
        word = _WORD.match(text, word.end() + 1)
    return word if word and not _is_common(word[0]) else None


def _is_uncued_name(word: str, given: str, second: str) -> bool:
    """A name that is also a word, as אור and امید are, needs a known surname after it."""
    if second and second not in vocabulary.ALSO_WORDS and vocabulary.is_surname(fold(second)):
        return True
    is_only_a_name = len(given) > 2 and not vocabulary.is_ordinary(given)
    return is_only_a_name and (given == word or len(given) > 3 or bool(_SURNAME.fullmatch(second)))
