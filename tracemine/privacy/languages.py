"""Which language a text is in, and the names of that language that may stand in for a person's."""

import re
from collections.abc import Collection
from functools import cache

from tracemine.privacy import vocabulary
from tracemine.privacy.hits import Normal, fold, unusual, words

_SMALL_WORDS = {
    "de_DE": words("der das und ist ich nicht eine ihre meine mein fur wurde bitte danke hallo guten mit von sie"),
    "fr_FR": words("je le les est une des pas vous votre mon pour avec dans et du bonjour bonsoir merci suis au"),
    "es_ES": words("el los las una por para con del que mi su es hola buenos buenas gracias soy esta pero y"),
    "pt_BR": words("nao voce meu minha uma com para que os ola obrigado obrigada bom boa seu sua foi pra em"),
    "it_IT": words("il che non una per con sono mio mia della ciao grazie buongiorno gli di ho alla questo"),
    "nl_NL": words("het een ik niet mijn voor zijn van uw naar bedankt graag heb wordt maar ook dat"),
    "pl_PL": words("nie sie jest na ze dla prosze dziekuje dzien dobry moj moja jestem oraz czy od za"),
    "tr_TR": words("bir ve icin merhaba bu ben benim ile degil yok var lutfen tesekkurler ama cok adım"),
    "sv_SE": words("jag och inte att ar ett hej tack mitt ikke jeg og det som pa har"),
    "id_ID": words("saya yang dan tidak ini itu untuk dengan anda kami sudah belum dari ke tapi ada"),
    "vi_VN": words("toi cua va khong cho voi xin chao duoc nay anh em cam"),
    "ru_RU": words("что как где когда кто это он она они мы вы не на по из за для или но если меня привет спасибо"),
}
_SMALL = frozenset().union(*_SMALL_WORDS.values())
_LETTERS = {"ja_JP": "[\u3040-\u30ff]", "ar_AA": "[ةيكأإ]", "fa_IR": "[پچژگکی]", "uk_UA": "[іїєґ]"}
"""The letters that tell a language from the others in its script. Persian is often typed with Arabic's."""
_WITH_WORD_LISTS = {"LATIN": ("de_DE", "fr_FR", "es_ES", "it_IT", "nl_NL", "pl_PL"), "CYRILLIC": ("ru_RU",)}
_SPACED = re.compile(r"(?<![^\s'])[^\W\d_]+(?![^\s,.!?'])")


def is_foreign(text: str, fewest: int = 4) -> bool:
    """Say whether the text is in a language other than English, whose words the dictionary lacks."""
    said = [fold(word) for word in _SPACED.findall(text[:600]) if word.islower()]
    unknown = [word for word in said if len(word) > 1 and not vocabulary.is_ordinary(word)]
    if not unknown or 4 * sum(len(word) > 2 and word in vocabulary.GRAMMAR for word in said) > len(unknown):
        return False
    return (4 if _SMALL.intersection(said) else 1.5 if len(said) >= fewest else 0) * len(unknown) >= len(said)


def is_foreign_word(word: str) -> bool:
    """Say whether it is among the commonest words of a major language."""
    return word in _foreign_words(vocabulary.script_of(word))


def is_german(text: str) -> bool:
    return len(_SMALL_WORDS["de_DE"].intersection(fold(text[:600]).split())) > 1


def shown_by_letters(text: str) -> set[str]:
    text = unusual(text)
    shown = {locale for locale, letters in _LETTERS.items() if re.search(letters, text)}
    return shown - {"ar_AA"} if "fa_IR" in shown else shown


def names_like(word: str, said: Collection[str], shown: set[str]) -> tuple[str, ...]:
    """Return the names that may stand in for a folded word: women's, men's or surnames, in its script and language.

    That is the language of the words `said` around it or `shown` by their letters, unless only others have the name.
    """
    script = vocabulary.script_of(word)
    locales = vocabulary.LOCALES[script]
    counts = {locale: sum(small in said for small in _SMALL_WORDS[locale]) for locale in _SMALL_WORDS}
    spoken = [locale for locale in (*sorted(shown), max(counts, key=counts.__getitem__)) if counts.get(locale, 3) > 2]
    ranked = [*(locale for locale in spoken if locale in locales), *locales]
    bearers = (locale for locale in ranked if script == "LATIN" and word in vocabulary.names_of(locale, script, ""))
    locale = next(bearers, ranked[0])
    is_given = vocabulary.is_given(word) and word not in vocabulary.names_of(locale, script, "last")
    is_given |= script == "HANGUL" and len(word) > 1
    women = (vocabulary.names_of(one, script, "female") for one in (locale, "en" if script == "LATIN" else locale))
    is_woman = word in vocabulary.MORE_WOMEN or any(word in names for names in women)
    return _stand_in_names(locale, script, "last" if not is_given else "female" if is_woman else "male")


@cache
def _foreign_words(script: str) -> frozenset[str]:
    lists = (vocabulary.provider(f"lorem.{locale}").word_list for locale in _WITH_WORD_LISTS.get(script, ()))
    listed = {*_SMALL, *vocabulary.folded([word for listed in lists for word in listed])}
    return frozenset(word for word in listed if not vocabulary.is_common_name(word))


@cache
def _stand_in_names(locale: str, script: str, part: str) -> tuple[str, ...]:
    """Return those that nobody could take for a word or a place, and that can be part of an e-mail address."""
    names = vocabulary.spelt_names(locale, script, part) or vocabulary.spelt_names(locale, script, "first")
    if script in ("CJK", "HIRAGANA", "KATAKANA"):
        # Each character is a word of its own here.
        spelt = "".join(vocabulary.spelt_names(locale, script, ""))
        spelt += "".join(chr(ord(kana) - 0x60) for kana in spelt if "ア" <= kana <= "ン")
        return tuple(sorted({letter for letter in spelt if vocabulary.script_of(letter) == script}))
    shortest = {"LATIN": 5, "HEBREW": 4, "ARABIC": 4}.get(script, 1)
    plain = {name: fold(Normal(name).text) for name in names if name.isascii() == (script == "LATIN")}
    fit = sorted(
        name
        for name, word in plain.items()
        if word.isalpha() and len(word) >= shortest and name == name.capitalize()
        if not (vocabulary.is_ordinary(word) or vocabulary.is_place(word))
    )
    return tuple(fit) if len(fit) > 9 or script != "LATIN" else _stand_in_names("en_US", script, part)
