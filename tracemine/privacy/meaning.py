"""What a label says of the value beside it, whether the label is a JSON key or the words before a value in prose."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from tracemine.privacy.hits import Normal, PersonalType, essence, fold, words

_TERMS: "dict[Meaning, str]" = {
    "person": """
        firstname lastname middlename givenname familyname fullname surname forename fname lname maidenname
        nickname legalname preferredname nameoncard nameonaccount accountname billingname shippingname signature
        middleinitial vorname naam nome nama imie nazwisko soyad adsoyad nachname nombre apellido prenom
        empfanger absender inhaber titulaire destinataire titular destinatario cognome sobrenome nomcomplet nomecompleto
        имя фамилия отчество фио получатель 姓名 收件人 联系人 快递员 氏名 名前 宛名 kana 이름 성명 الاسم नाम
        שםפרטי שםמשפחה שםמלא שםלקוח שם נמען
        نام نامخانوادگی""",
    "email": "email emailaddress mail מייל אימייל ایمیل",
    "phone": """
        phone telephone tel mobile cell cellphone fax msisdn whatsapp landline callerid contactnumber
        callbacknumber contactno fromnumber tonumber telefon telefono handy
        telefonnummer handynummer rufnummer portable movil celular telefone cellulare телефон
        电话 手机 電話 携帯 전화 جوال جوالي هاتف मोबाइल फोन
        טלפון נייד פלאפון פקס סלולרי וואטסאפ
        تلفن موبایل همراه تماس فکس""",
    "address": """
        address addr street addressline streetline addrline housenumber houseno apartment apt suite pobox residence
        buildingnumber unitnumber strasse direccion adresse anschrift endereco indirizzo adres alamat morada
        domicilio العنوان عنوان адрес 地址 住所 주소 पता
        כתובת רחוב
        آدرس نشانی خیابان پلاک""",
    "postcode": """
        zip zipcode postcode postalcode postal plz eircode cep codepostal codigopostal kodpocztowy 邮编 מיקוד کدپستی""",
    "card": "card creditcard debitcard cc pan visa mastercard amex כרטיס אשראי کارت",
    "last_four": "lastfour lastfourdigits lastdigits cardending endingin endingwith endsin endswith",
    "iban": "iban شبا",
    "national_id": """
        ssn socialsecurity socialinsurance nationalid nationalinsurance nino ninumber sin tin taxid taxnumber
        taxpayerid passport driverlicense driverslicense driverslicence drivinglicence drivinglicense licensenumber
        licencenumber governmentid idcard identitycard identitynumber nationalcode nhs medicare medicaid aadhaar
        cpf dni bsn pesel teudatzehut tc tckn kimlik nik curp rut personnummer codicefiscale steuerid
        npi dea ni nie nif паспорт снилс инн 身份证 护照 الهوية आधार
        תז זהות דרכון
        ملی شناسنامه گذرنامه پاسپورت""",
    "birth_date": """
        dob birth birthdate birthday dateofbirth born birthdt bday geburtsdatum לידה
        naissance nacimiento nascimento nascita рождения 生日 出生日期 生年月日 생년월일 تولد""",
    "ip": "ip ipaddress ipaddr ipv remoteaddr",
    "secret": """
        password passwd pwd passphrase passcode pin otp cvv cvc secret secretkey apikey accesskey privatekey
        signingkey token authorization cookie credential securitycode verificationcode securityanswer
        סיסמה סיסמא
        رمز رمزعبور""",
    "id": """
        username login handle pnr locator cus usr mrn imei imsi iccid serial vin licenseplate plate mac macaddress
        frequentflyer customerref badge barno barnumber upi vpa""",
    "coordinate": "lat lng lon latitude longitude",
    "party": """
        user customer cust client member patient passenger pax guest traveler traveller person people contact
        holder cardholder accountholder policyholder owner recipient sender receiver payee payer beneficiary buyer
        shopper subscriber employee student applicant tenant driver rider caller author requester assignee spouse
        child parent guardian dependent mother father kin insured claimant borrower doctor physician prescriber
        nurse attendee candidate profile consignee counterparty signer shipto billto emergencycontact
        emp passager pasajero paciente donor pupil reviewer reporter organizer organiser interviewer witness
        plaintiff defendant contactname manager supervisor approver reportsto
        kunde kundennummer kundennr cliente usuario utilisateur клиент 客户 顧客
        לקוח משתמש נוסע מטופל מנוי
        مشتری کاربر مسافر بیمار گیرنده""",
    "record": """
        order ord reservation booking confirmation itinerary ticket payment paymentmethod transaction txn transfer
        account acct acc bill invoice inv receipt statement refund return rma claim case dispute policy
        subscription contract loan mortgage wallet giftcard certificate voucher device line sim meter shipment
        tracking parcel delivery appointment visit encounter prescription rx record chart membership loyalty
        license licence application purchase cart charge insurance reference ref paypal
        versicherungsnummer vertragsnummer rechnungsnummer kontonummer bestellung bestellnummer commande contrat
        compteur pedido ordine заказ договор 订单 注文 주문
        הזמנה חשבון חשבונית משלוח פנייה פוליסה עסקה מעקב סידורי
        سفارش حساب رزرو فاکتور پیگیری رهگیری قبض پرونده اشتراک""",
    "catalogue": """
        sku upc ean gtin isbn asin mpn ndc icd cpt version routing sortcode swift bic iata toolcallid tooluseid
        pagetoken nexttoken continuationtoken paginationtoken synctoken
        מקט""",
    "published": """
        cast starring directedby artist singer composer band album song track movie film movietitle booktitle songname
        moviename performer actor venue venuename restaurant restaurantname theater theatre theatername
        attractionname carname""",
    "thing": """
        product item variant plan flight train model part catalog catalogue category brand color colour material
        style size option store branch warehouse merchant vendor supplier manufacturer company organization org
        business bank airline carrier airport station hotel room seat gate city town state province county region
        country origin destination currency tier cabin status type tariff bundle package addon offer promo
        promotion coupon discount feature service drug medication medicine diagnosis procedure department clinic
        hospital pharmacy course tool function area location event
        מוצר פריט טיסה דגם עיר חבילה
        کالا محصول پرواز مدل شهر""",
    "measure": """
        price amount total subtotal cost fee balance tax due limit quantity qty count rate weight year date time
        timestamp ts at tokens duration gb mb minute point mile index score
        מחיר סכום
        قیمت مبلغ""",
}
MEANINGS = {Normal(term).text: meaning for meaning, listing in _TERMS.items() for term in listing.split()}

MACHINERY = words("""
    article document doc file call trace span observation thread assistant response completion project run step
    message event error agent app template request prompt test job build commit""")
"""Nouns whose ids point at nobody, though their contents may: a message_id stays, and a message is read as prose."""
IDS = words("id uuid guid uid identifier")
MARKERS = IDS | words("नबर number num no nr nbr code nummer numero номер מספר מס קוד מזהה شماره کد شناسه")
"""What turns a noun into the label of an id: order number."""
QUALIFIERS = words("""
    value str string text raw masked formatted normalized primary secondary new old list e iso info information
    detail data on file history used get""")
"""What may follow the head of a key and leave its meaning alone: phone_e164."""
COUNTING = words("is has num n max min total count")
"""A key that starts so holds a flag or a count: num_orders."""
COUNTED = words("payment refund charge bill invoice transfer loan mortgage claim purchase line record user customer")
"""Nouns that a sum or a count may follow."""
SUMS = words("payment refund charge transfer loan mortgage purchase")
FILLERS = words("""
    is are was were be been s it its that this these those the a an my your his her their our should would might
    could must as of to new old following also actually now still just correct i think believe here other another
    second first again which under
    ist lautet est le es el
    הוא היא זה שלי שלך שלו שלה הינו תעודת ב ל ה מ
    من شما است هست به ام منزل""")
"""What may stand between a label and its value."""
PARTS: "dict[Meaning | None, frozenset[str]]" = {
    "person": words("first last middle given family full text value"),
    "address": words("line text value full formatted building house unit flat"),
    "phone": words("value home work primary secondary national international e"),
    "national_id": words("value"),
    "secret": words("value"),
    "id": words("value"),
}
"""The keys under which an object holds the value that its own key names."""

Meaning = (
    PersonalType
    | Literal["record", "party", "name", "coordinate", "policy", "premises", "credited"]
    | Literal["catalogue", "published", "thing", "measure", "number", "field"]
)
"""Besides the kinds of personal value:

record     a person's order, bill or device, so an id if it looks like one
party      a customer or passenger, so a name or an id if it looks like one
name       the name of something that may or may not be a person
coordinate a latitude or longitude
premises   the address or phone of what seems to be a business
credited   the author beside a book, who may be its reviewer
catalogue  the id of something that is the same for every customer, such as a product or a flight
published  the name of a public figure, a work or a venue
thing      a word that describes no person: a product's name, a colour, a city
measure    a price, a count or a time
number     any other JSON number
field      the name of a JSON field
policy     the system prompt
"""
PUBLIC = ("catalogue", "published", "thing", "measure", "number", "field")

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_GLUED = re.compile(r"(.{3,}?)(id|number|num|no|name|email|phone|address)")
_PERSONAL = ("person", "email", "phone", "birth_date", "national_id")
_BUSINESSES = words("""
    rating ratings stars reviews cuisine hours amenities venue restaurant restaurants hotel hotels theater theatre store
    stores branch branches clinic pharmacy salon stylist attraction practice museum property rent""")
_ON_SALE = words("name location price")
_BOOKS = words("book books isbn publisher genre year")
_OPINIONS = words("review reviews rating stars comment comments text body content")
_WORKS = words("genre genres imdb isbn starring")
_CREDITS = re.compile(r"(?i)title|directors?")
_VOCABULARY = {*MEANINGS, *MARKERS, *MACHINERY, *FILLERS, "name"}


def without_prefixes(word: str) -> list[str]:
    """Return the word, and what is left of it without the one or two letters that Hebrew joins to a word's front."""
    return [word, *(word[size:] for size in (1, 2) if len(word) > size + 2 and not word[:size].strip("והבלמשכ"))]


@lru_cache(maxsize=16_384)
def stem(word: str) -> str:
    """Return a word without the plural, article or possessive that hides a term."""
    word = word.lower()
    if word >= "\u3040":
        # With no spaces, the term is whatever the run ends with.
        bare = re.sub("(?:号码?|番号)?[はが是为는은]?$", "", word)
        forms = [bare[-size:] for size in (4, 3, 2)]
    elif word.isascii():
        forms = [word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y"]
    else:
        forms = [*without_prefixes(word), *(word.removesuffix(ending) for ending in ("م", "ام", "تان", "ی", "ت"))]
    return next((form for form in forms if form in _VOCABULARY and (len(form) > 1 or form == word)), word)


def label_words(label: str) -> list[str]:
    if not label.isascii():
        label = re.sub("[À-ſ]", lambda letter: fold(letter[0]).replace("ß", "ss"), Normal(label).text)
    return [stem(word) for word in _WORD.findall(label)]


def meaning_of(words: list[str]) -> Meaning | None:
    """Return what a label means by itself. Its last word is its head: "user email" is an e-mail address."""
    if (meaning := _term(words)) or not words:
        return meaning
    if words[-1] in MARKERS:
        meaning = "thing" if MACHINERY.intersection(words[-2:-1]) else meaning_of(words[:-1])
        if meaning in ("record", "party") or (words[-1] in IDS and meaning in ("address", "card", "email")):
            return "id"
        return "catalogue" if meaning in ("thing", "published") else None if meaning == "measure" else meaning
    if words[-1] == "name" and (meaning := _term(words[:-1])):
        return "person" if meaning in ("party", "card", "person") else "address" if meaning == "address" else "thing"
    return None


@lru_cache(maxsize=4096)
def of_key(key: str) -> Meaning | None:
    """Return what a key means wherever it stands."""
    words = _key_words(key)
    if not words or words[0] in COUNTING:
        return "measure" if words else None
    if re.search(r"(?i)last[_ -]?4", key):
        return "last_four"
    if meaning := meaning_of(words):
        # Romance languages put the head first: telefono_cliente.
        return _term(words[:1]) if meaning == "party" and _term(words[:1]) in _PERSONAL else meaning
    if "address" in words and words[-1] in ("line", "one", "two"):
        return "address"
    if len(words) > 1 and words[-1] == "by":
        return "party"
    # An id of something unheard of is replaced: that costs nothing, since its stand-in is the same throughout.
    return "id" if len(words) > 1 and words[-1] in IDS else None


def is_sum(key: str, value: str, *, is_alone: bool = False) -> bool:
    """Say whether a number is how much was paid and not which payment it was, or `is_alone` under "orders"."""
    is_count = is_alone and key.lower().endswith("s") and of_key(key) in ("record", "party")
    is_summed = is_count or not SUMS.isdisjoint(_key_words(key)[-1:])
    return is_summed and bool(re.fullmatch(r"-?[1-9]\d{0,6}(?:\.\d+)?", value))


class Keys:
    """The meanings of keys, with those that [redact] adds."""

    def __init__(self, personal: Iterable[str]) -> None:
        self._personal = {essence(key) for key in personal}

    def of(self, key: str) -> Meaning | None:
        return "custom" if self._personal and essence(key) in self._personal else of_key(key)

    def of_object(self, names: tuple[str, ...], parent: str, above: Meaning | None) -> list[Meaning | None]:
        """Return the meaning of each key of an object that stands under `parent`, whose own meaning is `above`."""
        meanings = _of_object(names, parent, above)
        if not self._personal:
            return meanings
        return ["custom" if self.of(n) == "custom" else meaning for n, meaning in zip(names, meanings, strict=True)]


def _term(words: list[str]) -> Meaning | None:
    """Return the meaning of the longest term that the words end with."""
    for size in (3, 2, 1):
        if meaning := MEANINGS.get("".join(words[-size:])):
            return meaning
    return None


@lru_cache(maxsize=4096)
def _key_words(key: str) -> list[str]:
    words = label_words(key[-80:])
    if words and words[-1] not in _VOCABULARY and (glued := _GLUED.fullmatch(words[-1])) and glued[1] in _VOCABULARY:
        words[-1:] = glued.groups()
    while len(words) > 1 and words[-1] in QUALIFIERS and not _term(words):
        words.pop()
    return words


@lru_cache(maxsize=4096)
def _subject(parent: str) -> Meaning | None:
    """Return what an object is about, from its key or its tool: get_user_details is about a user."""
    words = [word for word in label_words(parent[-80:].partition("_by_")[0]) if word not in QUALIFIERS]
    return meaning_of(words)


@lru_cache(maxsize=4096)
def _of_object(names: tuple[str, ...], parent: str, above: Meaning | None) -> list[Meaning | None]:
    meanings = [of_key(name) for name in names]
    if above == "name":
        above = "person"
    subject = above or _subject(parent)
    said = {word for name in (*names, parent) for word in label_words(name[-80:])}
    is_listing = {"party", "person", "record", "id"}.isdisjoint((subject, *map(MEANINGS.get, said), *meanings))
    for place, name in enumerate(names):
        own = _key_words(name)
        is_business = _BUSINESSES.intersection(said if is_listing else own) or (is_listing and said >= _ON_SALE)
        if is_business and (meanings[place] in ("address", "phone") or own[:2] == ["address", "of"]):
            meanings[place] = "premises"
        elif own[-1:] == ["author"] and not _BOOKS.isdisjoint(said):
            is_book = "title" in said and said & {"book", "books", "isbn"} and _OPINIONS.isdisjoint(said)
            meanings[place] = "published" if is_book else "credited"
    if not _WORKS.isdisjoint(said) or {"director", "title"} <= said:
        meanings = ["published" if _CREDITS.fullmatch(name) else one for name, one in zip(names, meanings, strict=True)]
    if subject in (None, "record", "policy"):
        if any(meaning in _PERSONAL for meaning in meanings):
            subject = "party"
        elif not subject and "price" in names:
            subject = "thing"
    return [_in_context(name, meaning, subject, above) for name, meaning in zip(names, meanings, strict=True)]


def _in_context(name: str, meaning: Meaning | None, subject: Meaning | None, above: Meaning | None) -> Meaning | None:
    """Return what a vague key such as id, name, number or value means within its object."""
    word = "".join(_key_words(name))
    if above in ("custom", "birth_date") and word not in ("type", "format", "description", "place"):
        return above
    if word in ("name", "displayname"):
        return "thing" if subject in ("thing", "catalogue") else "person" if subject in ("party", "card") else "name"
    if word in MARKERS and (word != "code" or subject == "record"):
        if subject in ("record", "party") or (word in IDS and subject in ("card", "address")):
            return "id"
        return "catalogue" if subject == "thing" else subject
    if word in ("line", "street") and name[-1].isdecimal():
        return "address"
    return above if word in PARTS.get(above, ()) or (above == "measure" and not meaning) else meaning
