"""Which words are names, places or plain English. All are folded, and each large list is loaded when first needed."""

import gzip
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

from tracemine.privacy.hits import LETTERS, TOKEN, Normal, fold, words

CALENDAR = words("""
    january february march april may june july august september october november december jan feb mar apr jun jul
    aug sep sept oct nov dec monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri sat sun
    christmas easter""")

GRAMMAR = words("""
    a an the this that these those my your his her its our their i you he she it we they me him us them am is are
    was were be been do does did have has had will would can could may might shall should must and or but if so
    then than not no yes of in on at to for from by with about as into over under up down out off here there what
    which who when where why how please thanks thank hi hello hey dear ok okay sorry sure just also very all any
    some each both one two new now today again good great best well""")

MAKERS = words("""
    google microsoft amazon apple samsung sony nike adidas verizon walmart starbucks costco ikea lenovo huawei xiaomi
    nokia fitbit garmin roku hulu heroku makita logitech nintendo panasonic toshiba nvidia toyota nissan hyundai
    volkswagen shopify salesforce zendesk twilio jira expedia vodafone comcast aetna cigna walgreens lego sonos""")
"""Brands that are nobody's name. The capitalised word after one is its product."""

MODERN = MAKERS | words(Path(__file__).with_name("modern.txt").read_text(encoding="utf-8"))
"""Products, drugs, and everyday words of English and other languages that the dictionary lacks or holds as names."""

NAMESAKES = words("""
    bosch bose dyson philips siemens hilton marriott hyatt sheraton mcdonald's macy's lowe's kohl's
    levi's domino's nordstrom kroger tesco barclays schwab honda yamaha suzuki porsche ferrari tesla gucci prada
    armani chanel dior gillette heinz kellogg pfizer bayer disney boeing jenkins kafka django siri
    calvin-klein ralph-lauren tommy-hilfiger michael-kors hugo-boss louis-vuitton kate-spade wells-fargo morgan-stanley
    goldman-sachs charles-schwab tim-hortons trader-joe's john-deere harley-davidson mercedes-benz air-jordan""")
"""Brands that bear a person's name. One is taken for a person only after a cue, or when it speaks."""

PLACES = words("""
    aberdeen adelaide albany albuquerque alexandria anchorage angeles antonio arlington atlanta auckland aurora
    austin aviv baltimore barcelona bay belfast berkeley birmingham boise boston brisbane bristol brooklyn buffalo
    calgary cambridge cancun cardiff charleston charlotte chelsea chester chicago cincinnati cleveland columbia
    columbus dallas dayton denver detroit diego dubai dulles durham edinburgh england eugene florence francisco
    frankfurt fresno gatwick geneva glasgow guardia haifa hamburg hamilton hare hartford heathrow holland honolulu
    houston indianapolis irvine isfahan istanbul jacksonville laguardia las lauderdale leeds lexington lincoln
    liverpool logan los louisville lyon madison manchester manhattan melbourne memphis miami milan milwaukee
    minneapolis montreal mumbai munich naples nashville newark newcastle oakland omaha ontario orlando orleans
    oxford paso perth philadelphia phoenix pittsburgh portland providence raleigh reno richmond rio rochester
    sacramento santa sao paulo savannah scotland seattle shiraz springfield sydney tacoma tampa tel toronto tucson
    tulsa vancouver vegas venice wales zurich usa uk america europe asia""")
"""Beside countries, capitals and states: cities and airports, many of which are also people's names."""

PARTICLES = words("van von der den de del della di da do dos das du la le el al bin ibn bint ben בן בר אבו אל")
"""The small words inside a name or a street's name."""

TITLES = words("""
    mr mrs ms miss mx dr prof professor doctor sir madam rabbi jr sr ii iii md phd
    herr herrn frau monsieur madame mme senor senora sra senhor senhora signor signora dhr mevrouw""")

NEVER_NAMES = GRAMMAR | CALENDAR | TITLES

PLACEHOLDERS = words("""
    none null nil na unknown undefined string str redacted secret withheld anonymous guest user customer true false
    text varchar int int32 int64 integer bigint uuid""")
"""What a field holds when it holds nobody's data."""

STREETS = words("""
    street st avenue ave road rd boulevard blvd lane ln drive dr court ct terrace parkway pkwy highway hwy crescent
    plaza marg chowk nagar""")
MORE_SUFFIXES = words("""
    close pl sq cir parade esplanade promenade quay wharf grange circuit mews rise pde cres tce ter cottages
    mansions wynd brae croft vale copse paddock gdns""")
"""Beside Faker's, the words that end a street's name and many other names too."""
UNITS = words(
    "apt apartment suite ste unit flat floor box postbox psc piso puerta appartamento andar apto izda dcha кв корп"
) | words("m lok int")
MILITARY = words("apo fpo dpo")
STREET_PREFIXES = words("""
    rue rua rúa calle jl jalan avenida avda viale piazza corso ul ulica aleja plac trg strada carrer paseo vicolo
    travessa praça
    chemin impasse allée quai ул улица проспект""")
DOUBTFUL_PREFIXES = words("via al pl av avenue boulevard camino alameda ronda largo estrada borgo contrada")
"""These begin a street only before a capital."""
STREETS_AFTER_NAME = words("u utca út tér strasse straße str street road avenue caddesi sokak sokağı")
STREET_ENDINGS = (
    "strasse", "straße", "str", "gasse", "platz", "weg", "allee", "straat", "laan", "plein", "vej", "gata", "gatan",
    "vägen", "veien", "vegen", "katu", "kuja", "ntie", "braut", "gränd", "stigen", "torget", "baan", "dreef",
    "gracht", "steeg", "singel", "damm", "ufer", "graben", "boulevard",
)  # fmt: skip
ADDRESS_WORDS = words("""
    way place square circle cir close north south east west building bldg room the and via bis des
    str allee caddesi sokak
    רחוב שדרות דרך סמטת דירה קומה כניסה
    خیابان کوچه بلوار میدان پلاک واحد طبقه بنبست""").union(STREETS, UNITS, MILITARY, STREET_PREFIXES, PARTICLES)
"""What a stand-in address keeps."""
USUAL_IN_ADDRESS = STREETS | words("suite ste apt apartment unit box floor way place circle north south east west")

HEBREW_AND_PERSIAN = words("""
    אני אתה את הוא היא אנחנו הם של שלי שלך שלו שלה על עם אל לא כן זה זאת גם רק אבל או אם כי יש אין מה מי איך למה
    מתי כבר עדיין היום מחר אתמול בבקשה תודה רבה רוצה צריך צריכה יכול יכולה אפשר היה הייתה אמר אמרה ביקש ביקשה שלח
    שלחה יחזור תחזור כאן שוב כל לי לך לו לה לכם טוב בוקר ערב רב יקר יקרה היקר היקרה שלום צוות שירות לקוח לקוחה מספר
    טלפון הזמנה אשמח מאוד עוד אחרי לפני בין אצל גר גרה מדבר מדברת ברצוני לגבי אשתי בעלי נא האם
    من تو او ما شما آنها این آن را به از با در بر برای که و یا اما ولی هم تا است هست هستم نیست بود شد شده کرد کرده
    دارم دارد داریم هنوز امروز فردا دیروز لطفا ممنون سلام عزیز گرامی محترم خواست گفت میخواهم میخواستم میباشد سفارش
    شماره تماس خیلی یک چه چرا کی بله خیر وقت بخیر پشتیبانی مشتری دکتر مهندس خانم آقای آقا هستند هستید خوبی برایم چی
    علیکم السلام أرید أحتاج أود عندی شکرا فی عن مع هذا أنا رقم""")
"""Common words, which end a name that has no capitals to show where it ends."""

ALSO_WORDS = words("""
    אור גל טל שיר חן בר עדן אביב שחר אושר ים ניר רון רן עוז הדר נועם נעם מור לי שני שי דור דין גיל חיים ברכה מלכה
    אמונה תהילה אהבה מתן עמית אלה אלי עלי ישראל ציון סתיו מאי אדם ברק אלון ארז אורן עומר כרמל מעיין שקד זוהר אסף
    יובל נוי דבר מלאך עדי שירה מאור לב נתן יפה אמיר שלו מקס פז רז אגם נוף אופק רוח חי קרן ורד מנור עטרה פנינה שמחה
    מזל טובה אביה מסך
    امید باران آرامش آرزو بهار شادی هستی رها آوا عسل حدیث سوگند نگار ستاره دریا نسیم پیام پیمان مهر ایمان احسان
    امین متین مبین سعید حسن عرفان نیایش ستایش یاس یکتا ترانه هدیه نازنین آزاده روشن جواد کامل صادق مجید امیر نوید
    سحر شیرین پروانه رویا الهام نادر میلاد سامان""")
"""Hebrew and Persian given names that are also ordinary words, so that they need a cue or a surname."""

MORE_MEN = words("""
    wei jun hao lei raj ravi reza yossi moshe
    אבי יוסי מוטי קובי דודי רוני יעקב יצחק שמעון אורי ערן אייל דני רפי גדי יורם עופר בועז סמיר
    رضا حسین محسن مجتبی مصطفی مرتضی حمید وحید مسعود منصور محمود احمد اکبر اصغر بهزاد بهروز بهرام بهنام بابک فرهاد
    فرزاد فرشید فریدون داریوش کوروش کامران کاوه سیاوش شهرام شهاب مهرداد مهران میلاد ناصر نادر هادی یاسر آرش اشکان
    افشین پژمان پویا پدرام جمشید خسرو سهراب سامان سینا کریم کاظم قاسم عباس جعفر ابراهیم اسماعیل داوود""")
"""Given names of adults, as are the next: Faker's Hebrew and Persian lists come from recent births."""
MORE_WOMEN = words("""
    mei ling priya noa yael shirin
    רונית אורית אורלי סיגל סיגלית גלית ענת אילנה דפנה אסנת לימור מירב קרן חגית ורד נורית שולמית אירית עינת רויטל
    لیلا مینا مهناز مهشید مهتاب شیرین شیما شیدا شهلا شبنم سمیرا سمیه سودابه سپیده سیمین سوسن فرزانه فریبا فرشته
    فرناز پریسا پروین پروانه الهام الهه آزیتا اعظم ندا نسرین نیلوفر ناهید منیژه معصومه مرجان مرضیه رویا راحله زهره
    ژاله گلناز طاهره هانیه""")

_LATIN = """
    en_US en_GB es_ES es_MX pt_BR pt_PT fr_FR de_DE it_IT tr_TR nl_NL pl_PL cs_CZ hu_HU ro_RO hr_HR sl_SI sv_SE da_DK
    no_NO fi_FI vi_VN id_ID ja_JP zh_CN en_IN en_PK en_NG en_KE yo_NG ig_NG zu_ZA tw_GH en_IE en_NZ en"""
LOCALES = {
    "LATIN": _LATIN.split(), "HEBREW": ["he_IL"], "ARABIC": ["fa_IR", "ar_AA", "ar_SA", "ar_DZ"], "GREEK": ["el_GR"],
    "CYRILLIC": ["ru_RU", "uk_UA"], "CJK": ["zh_CN", "ja_JP"], "HIRAGANA": ["ja_JP"], "KATAKANA": ["ja_JP"],
    "HANGUL": ["ko_KR"], "DEVANAGARI": ["hi_IN"], "THAI": ["th_TH"],
}  # fmt: skip
_LISTS = {"female": ["first_{}names_female"], "male": ["first_{}names_male"]}
_LISTS |= {part: [f"{part}_{{}}names{of}" for of in ("", "_male", "_female")] for part in ("first", "last")}
_LISTS[""] = _LISTS["first"] + _LISTS["last"]
_PREFIX = re.compile("^(?:re|un|pre|non|sub|multi|auto|mis|over|pro)")
_SUFFIX = re.compile("(?:s|ed|ing|ly|able|less|ness|ation|ise|ize|out|up|over|back|set|point|name)$")
_MORE_GIVEN = MORE_MEN | MORE_WOMEN

_IMPORTING = Lock()
"""Faker's modules import one another, so two trials that load them at once can deadlock."""


def is_given(word: str) -> bool:
    """Say whether a folded word is a given name. The questions below take folded words too."""
    return word in _names(script_of(word), "first")


def is_surname(word: str) -> bool:
    return word in _names(script_of(word), "last")


def is_name(word: str) -> bool:
    return is_given(word) or is_surname(word)


def has_name(handle: str) -> bool:
    """Say whether a part of a handle is a name and no word, with or without an initial."""
    parts = (part for word in LETTERS.findall(fold(handle)) if not is_ordinary(word) for part in (word, word[1:]))
    return any(len(part) > 2 and is_name(part) for part in parts)


def is_ordinary(word: str) -> bool:
    """Say whether the word has a meaning, even if it is also a name, as Brown is."""
    return word in _dictionary()


def is_derived(word: str) -> bool:
    """Say whether it is made from an ordinary word, as "baggages", "recalculate" and "failover" are."""
    stems = (_PREFIX.sub("", word), _SUFFIX.sub("", word), _SUFFIX.sub("e", word))
    return any(len(stem) > 3 and is_ordinary(stem) for stem in stems)


def is_usual_given(word: str) -> bool:
    return word.capitalize() in provider("person.en_US").first_names


def is_public(name: str) -> bool:
    """Say whether it is a rare word, a place or a brand, or with _ between its words the name of somebody famous."""
    listed = _listed("public")  # Few words get this far, so a set would not repay its making.
    return listed[bisect_left(listed, name, hi=len(listed) - 1)] == name


def is_proper_noun(word: str) -> bool:
    return word.capitalize() in _dictionary()


def is_common_name(word: str) -> bool:
    """Say whether many people bear it. The long lists also hold Gift, Total and Silver."""
    return word in _common_names()


def is_place(word: str) -> bool:
    return word in _places()


def is_generic(word: str) -> bool:
    """Say whether a word of an address is shared by too many people to point at one."""
    return len(word) < 3 or word in ADDRESS_WORDS or is_place(word)


def is_dwelling(word: str) -> bool:
    return word in street_suffixes() or word in ("cottage", "house", "farm", "barn", "hall")


@cache
def street_suffixes() -> frozenset[str]:
    return MORE_SUFFIXES | folded(provider("address.en_US").street_suffixes)


def spelt_names(locale: str, script: str, part: str) -> list[str]:
    """Return a locale's first, last, female or male names, or with no part all of them."""
    form = "kana_" if script.endswith("ANA") else "romanized_" * (script == "LATIN" and locale in ("ja_JP", "zh_CN"))
    lists = (getattr(provider(f"person.{locale}"), name.format(form), ()) for name in _LISTS[part])
    return list(set[str]().union(*(listed for listed in lists if isinstance(listed, tuple | list | dict))))


@cache
def names_of(locale: str, script: str, part: str) -> frozenset[str]:
    if not part:
        return names_of(locale, script, "first") | names_of(locale, script, "last")
    return frozenset(folded(spelt_names(locale, script, part)))


@lru_cache(maxsize=4096)
def pieces(name: str) -> frozenset[str]:
    """Return every stretch of two letters or more in a name, folded."""
    return frozenset(fold(name[start:end]) for end in range(len(name) + 1) for start in range(end - 1))


def is_state(word: str) -> bool:
    """Say whether the word, as written, is a US state or its abbreviation."""
    return word in provider("address.en_US").states_abbr or word in provider("address.en_US").states


def script_of(word: str) -> str:
    script = "LATIN" if word[0].isascii() else unicodedata.name(word[0], "").partition(" ")[0]
    return script if script in LOCALES else "LATIN"


def provider(name: str) -> Any:
    # Building a Faker() would load every provider of a locale, and only the lists are wanted.
    with _IMPORTING:
        return import_module(f"faker.providers.{name}").Provider


def folded(names: Iterable[str]) -> set[str]:
    return set(fold(Normal(" ".join(names)).text).split())


@cache
def _names(script: str, part: str) -> frozenset[str]:
    lists = (names_of(locale, script, part) for locale in LOCALES[script])
    return (_MORE_GIVEN if part == "first" else frozenset()).union(*lists)


@cache
def _listed(name: str) -> list[str]:
    """The files are sorted."""
    return gzip.decompress(Path(__file__).with_name(f"{name}.txt.gz").read_bytes()).decode().split()


@cache
def _dictionary() -> frozenset[str]:
    """Ordinary words in lower case, and proper nouns with their capital."""
    return MODERN.union(_listed("english"), CALENDAR, HEBREW_AND_PERSIAN, ALSO_WORDS)


@cache
def _common_names() -> frozenset[str]:
    return _MORE_GIVEN | names_of("en_US", "LATIN", "")


@cache
def _places() -> frozenset[str]:
    states = provider("address.en_US").states
    countries = [f"{country.name} {country.capital}" for country in provider("date_time").countries]
    return PLACES | frozenset(TOKEN.findall(fold(" ".join([*states, *countries]))))
