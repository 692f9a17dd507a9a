"""Which words are names, places or plain English. Each list is loaded when it is first needed."""

import gzip
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

from tracemine.privacy import lexicon
from tracemine.privacy.hits import TOKEN, fold
from tracemine.privacy.normal import Normal

_LATIN = """
    en en_US en_GB en_IE en_IN en_NZ en_PK en_NG en_KE es_ES es_MX pt_BR pt_PT fr_FR de_DE nl_NL it_IT pl_PL cs_CZ hu_HU
    ro_RO hr_HR sl_SI sv_SE da_DK no_NO fi_FI tr_TR vi_VN ja_JP zh_CN"""
_LOCALES = {
    "LATIN": _LATIN.split(), "HEBREW": ["he_IL"], "ARABIC": ["fa_IR", "ar_AA"], "CYRILLIC": ["ru_RU"],
    "GREEK": ["el_GR"], "CJK": ["zh_CN"], "HANGUL": ["ko_KR"], "DEVANAGARI": ["hi_IN"], "THAI": ["th_TH"],
}  # fmt: skip
_MORE_GIVEN = lexicon.MORE_MEN | lexicon.MORE_WOMEN


def _script_of(word: str) -> str:
    script = "LATIN" if word[0].isascii() else unicodedata.name(word[0], "").partition(" ")[0]
    return script if script in _LOCALES else "LATIN"


_IMPORTING = Lock()
"""Faker's modules import one another, so two trials that load them at once can deadlock."""


def _provider(name: str) -> Any:
    # Building a Faker() would load every provider of a locale, and only the lists are wanted.
    with _IMPORTING:
        return import_module(f"faker.providers.{name}").Provider


def _folded(names: Iterable[str]) -> set[str]:
    plain = " ".join(name for name in names if name.isascii())
    rest = " ".join(name for name in names if not name.isascii())
    return {*plain.lower().split(), *fold(Normal(rest).text).split()}


@cache
def _names(script: str, part: str) -> frozenset[str]:
    names: set[str] = set()
    for locale in _LOCALES[script]:
        provider = _provider(f"person.{locale}")
        lists = [f"{part}_romanized_names"] if script == "LATIN" and locale in ("ja_JP", "zh_CN") else []
        for attribute in lists or [f"{part}_names", f"{part}_names_male", f"{part}_names_female"]:
            if isinstance(listed := getattr(provider, attribute, ()), tuple | list | dict):
                names.update(listed)
    return frozenset(_folded(names) | (_MORE_GIVEN if part == "first" else set()))


def is_given(word: str) -> bool:
    """Say whether a folded word is a given name. The questions below take folded words too."""
    return word in _names(_script_of(word), "first")


def is_surname(word: str) -> bool:
    return word in _names(_script_of(word), "last")


def is_name(word: str) -> bool:
    return is_given(word) or is_surname(word)


@cache
def _dictionary() -> frozenset[str]:
    """Ordinary words in lower case, and proper nouns with their capital."""
    listed = gzip.decompress(Path(__file__).with_name("english.txt.gz").read_bytes()).decode().split()
    return frozenset((*listed, *lexicon.MODERN, *lexicon.CALENDAR, *lexicon.HEBREW_AND_PERSIAN, *lexicon.ALSO_WORDS))


def is_ordinary(word: str) -> bool:
    """Say whether the word has a meaning, even if it is also a name, as Brown is."""
    return word in _dictionary()


def is_proper_noun(word: str) -> bool:
    return word.capitalize() in _dictionary()


@cache
def _common_names() -> frozenset[str]:
    provider = _provider("person.en_US")
    return _MORE_GIVEN | _folded([*provider.first_names, *provider.last_names])


def is_common_name(word: str) -> bool:
    """Say whether many people bear it. The long lists also hold Gift, Total and Silver."""
    return word in _common_names()


@cache
def _places() -> frozenset[str]:
    states = _provider("address.en_US").states
    countries = [f"{country.name} {country.capital}" for country in _provider("date_time").countries]
    return lexicon.PLACES | frozenset(TOKEN.findall(fold(" ".join([*states, *countries]))))


def is_place(word: str) -> bool:
    return word in _places()


def is_generic(word: str) -> bool:
    """Say whether a word of an address is shared by too many people to point at one."""
    return len(word) < 3 or word in lexicon.ADDRESS_WORDS or is_place(word)


@cache
def street_suffixes() -> frozenset[str]:
    return lexicon.MORE_SUFFIXES | _folded(_provider("address.en_US").street_suffixes)


@cache
def _stand_in_names(script: str, attribute: str) -> tuple[str, ...]:
    """Return the names in one of Faker's lists that nobody could take for a word or a place."""
    provider = _provider(f"person.{'en_US' if script == 'LATIN' else _LOCALES[script][0]}")
    names = {Normal(name).text for name in getattr(provider, attribute, None) or provider.first_names}
    shortest = {"LATIN": 5, "HEBREW": 4, "ARABIC": 4}.get(script, 1)
    fit = (name for name in names if name.isalpha() and len(name) >= shortest and name == name.capitalize())
    return tuple(sorted(name for name in fit if not (is_ordinary(fold(name)) or is_place(fold(name)))))


@cache
def _women(script: str) -> frozenset[str]:
    provider = _provider(f"person.{'en' if script == 'LATIN' else _LOCALES[script][0]}")
    return lexicon.MORE_WOMEN | _folded(getattr(provider, "first_names_female", ()))


@lru_cache(maxsize=4096)
def names_like(word: str) -> tuple[str, ...]:
    """Return the names that may stand in for a folded word: women's, men's or surnames, in its script."""
    script = _script_of(word)
    if not is_given(word) or word.capitalize() in _provider("person.en_US").last_names:
        return _stand_in_names(script, "last_names")
    return _stand_in_names(script, "first_names_female" if word in _women(script) else "first_names_male")


@lru_cache(maxsize=4096)
def pieces(name: str) -> frozenset[str]:
    """Return every stretch of two letters or more in a name, folded."""
    return frozenset(fold(name[start:end]) for end in range(len(name) + 1) for start in range(end - 1))


def is_state(word: str) -> bool:
    """Say whether the word, as written, is a US state or its abbreviation."""
    provider = _provider("address.en_US")
    return word in provider.states_abbr or word in provider.states
