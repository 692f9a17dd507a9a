"""Values that show what they are by their form or their check digits, with no label."""

import ipaddress
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from tracemine.privacy import vocabulary
from tracemine.privacy.hits import Hit, essence, matches, places, shape, starts

# Letters of other scripts are left out, since Hebrew joins a prefix to the address.
_LETTER = r"A-Za-z0-9\u00c0-\u024f"
EMAIL = re.compile(
    rf"(?<![{_LETTER}])[{_LETTER}][{_LETTER}._%+'-]{{0,63}}@(?:[{_LETTER}-]{{1,63}}\.){{1,8}}[A-Za-z]{{2,24}}"
)
_ROLE_MAILBOX = re.compile(
    r"(?:support|help|info|sales|billing|contact|service|no-?reply|care|returns|privacy|orders|customer[._-]?\w+|git)@",
    re.I,
)
_USER_NAME = re.compile(
    r"""(?: (?<![\w/])/(?:home|Users)/ | :\\{1,2}Users\\{1,2} | (?:[Uu]ser\ ?name|login)(?:\ is|:)[ ]
          | (?:TODO|FIXME)\( | \ -u\ (?=[a-z][\w.-]++:) | -by:\ (?=[a-z])
          | linkedin\.com/in/ | (?:calendly|instagram|facebook|twitter)\.com/ | \bt\.me/ | /u/
          | github\.com/(?=[\w-]++(?![/\w])) | (?<=[^\s*]\ )@(?![\w.-]++[/(])
          | (?:password|publickey)\ for\ (?:invalid\ user\ )?(?=\S+\ from) | \ -\ (?=\S+\ \[\d\d/)  # SSH and web logs
    )(?!ubuntu)(\w[\w.-]{1,30}\w)""",
    re.VERBOSE,
)
_USER_NAME_HINTS = (
    "/home/", "Users", "ser name", "sername", "login", "password", "publickey", " - ", "TODO", "FIXME", "-by:",
    ".com/", ".me/", "/u/", " @", " -u ",
)  # fmt: skip
_CUT = re.compile(
    r"""(?<![\w.+-])(?:
        [\w.+-]{1,64}@[\w.-]{0,60} | (?:\d{4}[ -]){2,3}\d{0,4} | \d{11,18} | \(?\d{3}\)?[ .-]\d{3}[ .-]\d{0,3}
    )(?=…)""",
    re.VERBOSE,
)
_IPV4 = re.compile(r"(?<![A-Za-z\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)")
_VERSION = re.compile(r"(?:(?i:version|sdk|firmware|release|build):? |(?<![\w/])[A-Z][a-z]+/)$")
_INSTALLED = re.compile(r"(?i)\b(?:updat|upgrad|downgrad|install|bump|patch|driver)")
_IPV6 = re.compile(r"(?<![\w:])[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{0,4}){2,7}(?![\w:])")
_MAC = re.compile(r"(?<![\w:])[0-9a-fA-F]{2}(?::[0-9a-fA-F]{2}){5}(?![\w:])")
_IBAN = re.compile(r"(?<![A-Za-z\d])[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z\d]{4}){2,7}(?:[ -]?[A-Za-z\d]{1,3})?(?![A-Za-z\d])")
_CARD = re.compile(
    r"(?=\d{4})(?<![\dA-Za-z_])(?<![\dA-Za-z]-)(?<!\d\.)"
    r"(?:\d{13,19}|\d{4}([ .-])\d{4}\1\d{4}\1\d{4}|\d{4}[ -]\d{6}[ -]\d{4,5})(?![\dA-Za-z_]|[.-]\d)"
    # Glued to a word, whose letters show that it is no hash.
    r"|(?:(?<=[G-Zg-z])|(?<=[G-Zg-z][A-Fa-f])|(?<!\w)(?=\d+[A-Za-z]?[G-Zg-z]))[3-6]\d{14,15}(?!\d)"
)


def with_luhn(digits: str) -> str:
    """Return the number with its fifth digit from the end set so that it passes a card's check."""
    head, ending = digits[:-5], digits[-4:]
    return f"{head}{-_stdnum('luhn').checksum(f'{head}0{ending}') % 10}{ending}"


def is_card(digits: str) -> bool:
    """Say whether a bare number is a card. Barcodes have 13 or 14 digits and times in milliseconds start with 1."""
    return bool(re.fullmatch(r"4\d{12}|3\d{13}|[2-6]\d{14,18}", digits) and _stdnum("luhn").is_valid(digits))


def is_iban(value: str) -> bool:
    flat = essence(value)
    return 15 <= len(flat) <= 34 and bool(_stdnum("iso7064.mod_97_10").is_valid(flat[4:] + flat[:4]))


def iban_for(country: str, account: str) -> str:
    return f"{country}{_stdnum('iso7064.mod_97_10').calc_check_digits(account + country)}{account}"


def is_reserved(email: str) -> bool:
    """Say whether the address is in a domain that is set aside for examples."""
    return bool(re.search(r"(?i)[.@](?:example\.(?:com|org|net)|example|test|invalid|localhost)$", email))


def national_schemes(digits: str) -> list[str]:
    """Return the national id schemes whose rules the number obeys."""
    schemes = {9: ("us.ssn", "il.idnr", "ca.sin"), 10: ("gb.nhs",), 11: ("br.cpf",)}.get(len(digits), ())
    valid = [scheme for scheme in schemes if _stdnum(scheme).is_valid(digits)]
    if len(digits) == 10 and digits.isdecimal():
        # python-stdnum has no module for Iran's national code.
        rest = sum(int(digit) * (10 - place) for place, digit in enumerate(digits[:9])) % 11
        valid += ["ir"] if int(digits[9]) == (rest if rest < 2 else 11 - rest) else []
    return valid


def is_phone(value: str) -> bool:
    """Say whether the number can be dialled, as written, in some country that it could be from."""
    import phonenumbers

    for region in ("US",) if value[0] != "0" else ("IL", "IR", "GB", "DE", "FR", "AU"):
        try:
            if phonenumbers.is_valid_number(phonenumbers.parse(value, region)):
                return True
        except phonenumbers.NumberParseException:
            pass
    return False


def find_accounts(text: str) -> Iterator[Hit]:
    """Yield e-mail addresses and user names. A company's support@ is part of its policy."""
    for match in matches(EMAIL, text, places("@", text), 100):
        if not _ROLE_MAILBOX.match(match[0]):
            yield Hit(*match.span(), "email")
    for match in matches(_USER_NAME, text, places(_USER_NAME_HINTS, text), 80):
        parts = match[1].lower().split(".")
        is_decorator = match[0][0] == "@" and not any(map(vocabulary.is_name, parts))
        if not all(map(vocabulary.is_ordinary, parts if is_decorator else [match[1].lower()])):
            yield Hit(*match.span(1), "id")


def find_cut(text: str) -> Iterator[Hit]:
    """Yield what is left of an e-mail address, a card or a phone at the end of an excerpt."""
    for match in matches(_CUT, text, places("…", text), 130):
        yield Hit(match.start(), match.start() + len(match[0].rstrip()), "id", guess=True)


def find_network_addresses(text: str) -> Iterator[Hit]:
    colons = starts(r":(?::|[a0]{1,4}:[a0]{0,4}:)", shape(text))
    for match in matches(_MAC, text, colons, 40):
        yield Hit(*match.span(), "id")
    for match in (
        *matches(_IPV4, text, starts(r"\.0{1,3}\.0{1,3}\.0", shape(text)), 12),
        *matches(_IPV6, text, colons, 40),
    ):
        try:
            address = ipaddress.ip_address(match[0])
        except ValueError:
            continue
        is_nobodys = address.is_loopback or address.is_unspecified or match[0].startswith("255.") or len(match[0]) < 7
        # A whole network, or a public resolver such as 8.8.8.8.
        is_nobodys |= bool(re.match(r"\.0/\d", text[match.end() - 2 : match.end() + 2])) or len(match[0]) == 7
        is_nobodys |= bool(re.match(r"[-+](?i:alpha|beta|rc|dev|snapshot|build)", text[match.end() : match.end() + 9]))
        if not (is_nobodys or _VERSION.search(text, max(0, match.start() - 20), match.start())):
            # Inside a network it is a machine's more often than a person's, and it may be a version.
            is_inside = match[0].startswith(("10.", "172.", "192.168.")) and address.is_private
            is_installed = _INSTALLED.search(text, max(0, match.start() - 50), match.start())
            yield Hit(*match.span(), "ip", weak=is_inside or bool(is_installed))


def find_bank_numbers(text: str) -> Iterator[Hit]:
    """Yield IBANs and cards. Four groups of four are a card even with a digit mistyped."""
    for match in matches(_IBAN, text, starts("aa00(?<![a0]....)", shape(text)), 50):
        # The pattern may have run on into the next few short words.
        ends = [len(match[0]), *(gap.start() for gap in re.finditer(" ", match[0]))]
        if end := next((end for end in sorted(ends, reverse=True) if is_iban(match[0][:end])), None):
            yield Hit(match.start(), match.start() + end, "iban")
    for match in matches(_CARD, text, starts("0000[ .-]?0000", shape(text)), 30):
        if match[1] or is_card(essence(match[0])):
            yield Hit(*match.span(), "card", guess=not match[1])


@cache
def _stdnum(name: str) -> Any:
    """Return a module of python-stdnum, which is slow to import."""
    return import_module(f"stdnum.{name}")
