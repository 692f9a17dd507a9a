"""Structure outside JSON, other languages, and what must come through unharmed."""

import ast
import json
import unicodedata
from importlib import import_module

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracemine.config import RedactSettings
from tracemine.privacy.secrets import Secrets
from tracemine.redact import Redactor


def redact(document, **options):
    return Redactor(RedactSettings(), **options).redact(document)


def listed(document):
    redactor = Redactor(RedactSettings(), reviewed=True)
    return redactor.doubts(redactor.redact(document))


@pytest.mark.parametrize(
    ("document", "gone", "kept"),
    [
        ('db_password   = "pCdaJuIAiAnOyc"\nport = 5432', "pCdaJuIAiAnOyc", "5432"),
        ([{"이름": "오민재", "telefono_cliente": "48213077"}, "민재한테 보내줘"], "민재 48213077", "보내줘"),
        ("Hi Maria, bank transfers work. Emma's school called.", "Maria Emma", "bank school"),
        ("é: 1\nuser:\n  name: hope little\n  passport_number: HGK137803\n  age: 41\n", "hope little HGK137803", "41"),
        ("Found:\n\nfirst_name: hope\nplan: Gold\n\nThat is all.", "hope", "Gold"),
        ("{'customer': {'name': 'hope little', 'id': 48213, 'total': 9120}, 'more': 'cu", "hope 48213", "9120"),
        ("[Customer(id=48213, name='hope little', balance=9120)]", "hope 48213", "9120"),
        ("<ns:patient><name>hope little</name><id>48213</id><fee>9120</fee></ns:patient>", "hope 48213", "9120"),
        (
            "<tr><th>Surname</th><th>Born</th><th>Fee</th></tr>\n<tr><td><b>little</b></td><td>03/09/2021</td><td>9120"
            '</td></tr><input name="ssn" value="QQ123456C">',
            "little 03/09/2021 QQ123456C",
            "9120",
        ),
        ("INSERT INTO users (id, surname, fee) VALUES (48213, 'little', 9120), (7, 'hope', 1);", "48213 hope", "9120"),
        ("[('surname', 'dob', 'fee'), ('little', '2021-03-09', Decimal('9120'))]", "little 2021-03-09", "9120"),
        (["SELECT u.surname, sum(x) AS fee FROM users u", "[('little', 9120), ('hope', 3)]"], "little hope", "9120"),
        ("[('dob', 'fee'), (datetime.date(1969, 12, 23), 9120)]", "1969", "9120"),
        ({"rows": [["little", 9120]], "columns": ["surname", "fee"]}, "little", "9120 surname"),
        (" surname | fee\n---------+-----\n little  | 9120\n", "little", "9120"),
        ("adduser --surname little --limit 9120; mysqldump -u root -psunshine shop", "little sunshine", "9120 shop"),
        ("# TODO(nfarouk): ask @joyl98 about @types/node", "nfarouk joyl98", "@types/node"),
        ('From: "Raman, Lux" <x@acme.io>\nSee lraman and LuxRaman_CV.pdf', "Raman raman", "CV.pdf"),
        ("Pt: FEATHERSTONEHAUGH, EDITH R w/ Parkinson's disease", "FEATHERSTONEHAUGH EDITH", "Parkinson's"),
        ("Ich heiße Fuchs, geboren am 14. März 1961. Ihre Bestellung dauert 14 Tage.", "Fuchs 1961", "Bestellung Tage"),
        ("मेरा नाम सुनीता है। धन्यवाद।", "सुनीता", "है धन्यवाद"),
        ("Me llamo Itziar y nací el 2 de febrero de 1990.", "Itziar 1990", "nací"),
        ("Что Игорь Ветров думает? Он пишет, что будет дождь.", "Игорь Ветров", "Что что"),
        ("我叫欧阳婷，手机13800571942，杭州市西湖区文三路478号。", "欧阳婷 0571942 文三", "我叫 手机"),
        ({"name": "Otto Brandhuber", "note": "Otto in Bottrop sells the Schrott and an Ottomotor."},
         "Brandhuber", "Bottrop Schrott Ottomotor"),
    ],
)  # fmt: skip
def test_what_structure_or_a_cue_gives_away_goes_and_the_rest_stays(document, gone, kept):
    after = json.dumps(redact(document), ensure_ascii=False)
    assert [value for value in gone.split() if value in after] == []
    assert [value for value in kept.split() if value not in after] == []


@pytest.mark.parametrize(
    "document",
    [
        "Redis Timeout on the Failover Queue. Read about Kubernetes, or try Wellfound today.",
        "shop  user-5f7b8c9d6-x8w2q  user  499m  64Mi\nshop  carts-7c9d5b6f8-k2m4p  carts  20m  508Mi",
        "charges=[34.5, 34.5] refund=1200 bill=12.50",
        {"transfer": 250000, "payment": "1200.00", "note": "Order(refund=45000)\naddress: not given\nok: true"},
        {"client": "10.2.3.4-beta", "hint": "Click Mark as read"},
        "Allow 10.0.4.0/24 to reach 8.8.8.8",
        "The poet was born on 7 November 1867.",
        "one two three four, a b c d",
        "const user_id = getUser(1234567);\nclass Anderson extends Parser {\n  token: Optional[str]\n",
        [{"cast": "Emma Thompson", "movie_title": "Adieu Monsieur Haffmann"}, "It stars Emma Thompson."],
        {"next_page_token": "CiAKGjBpNDd2Nmp2Zml2cXRw", "url": "/items?pageToken=CiAKGjBpNDd2Nmp2Zml2cXRw"},
    ],
)
def test_nothing_personal_means_no_change(document):
    assert redact(document) == document


def test_a_page_token_and_the_name_of_a_stored_object_are_no_secrets():
    env = {"REDIS_KEY": "session:queue", "S3_KEY": "reports/2027/q1.csv", "S3_SECRET_KEY": "sunshine-today"}
    said = {"nextPageToken": "CiAKGjBpNDd2Nmp2Zml2cXRw", "log": " ".join(env.values())}
    assert Secrets(env).remove(said) == said | {"log": "session:queue reports/2027/q1.csv [secret]"}


def test_code_changes_only_in_strings_and_comments_and_where_it_holds_the_conversations_id():
    source = (
        "# By Leopold Parker\nfrom x import Parker\n\ndef f(password: str, user_id=1000):\n"
        "    g(token=make_token, email='ife@fastmail.net')\n    return f'Mr Parker {Parker.x}', get(70315)\n"
    )
    for wrapped in (source, f"Try:\n```python\n{source}```\nDone."):
        order, after = redact([{"order_id": 70315}, wrapped])
        after = after.removeprefix("Try:\n```python\n").removesuffix("```\nDone.")
        names = [[n.id for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Name)] for text in (source, after)]
        assert names[0] == names[1]
        assert (after.count("Parker"), "fastmail" in after, "user_id=1000" in after) == (2, False, True)
        assert f"get({order['order_id']})" in after


def test_spoken_digits_and_letters_change_in_step_with_the_written_ones():
    card, said = redact([{"last4": "5516", "surname": "Ruiz"}, "It is five five one six, for r u i z"])
    words = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    assert said.startswith(f"It is {' '.join(words[int(digit)] for digit in card['last4'])}, for ")
    assert said.endswith(" ".join(card["surname"].lower()[:4]))


def test_a_stand_in_stays_in_its_script():
    after = redact({"kana": "オノデラ マユミ", "氏名": "小野寺"})
    scripts = [{unicodedata.name(letter).split()[0] for letter in value.replace(" ", "")} for value in after.values()]
    assert (scripts, "オノデラ" in after["kana"]) == ([{"KATAKANA"}, {"CJK"}], False)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Was it Marie Curie? Hope covers for faithx until May 5.", ["Marie Curie", "Hope", "faithx"]),
        ("It is 14520983317642 at 1200.50, v2.3.1, 508Mi, $48213", ["14520983317642"]),
        ("it was march ninth nineteen eighty two", ["march ninth nineteen eighty two"]),
        ("Fine. 不在家就给邻居。", ["不在家就给邻居"]),
        ("Will you recalculate the Total Price in Austin?", []),
    ],
)
def test_what_is_doubtful_is_listed(text, values):
    assert listed(text) == values


_PIECES = [
    *"<>[]{}()'\",:=\n\t\r\\é中 -#&*!|",
    *("<td>", "</td>", "</tr>", "<![x", "name: ", "- ", "user(id=", "INSERT INTO t (surname) VALUES ", "def f():", "7"),
    *("Mr Lee", "SELECT dob FROM t", "&nbsp;", " --email ", "two ", "1990年3月7日", "born ", "ア", "様"),
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_PIECES), max_size=25).map("".join))
def test_broken_structure_is_read_without_an_error_and_each_listed_value_is_in_the_text(text):
    redactor = Redactor(RedactSettings(), reviewed=True)
    after = redactor.redact({"text": f"x{text}", "bare": text})
    assert all(value in after["text"] + after["bare"] or '"' in text for value in redactor.doubts(after))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("I read Gabriel García Márquez.", "Gabriel García Márquez"),
        ("It was Rosalind Franklin who saw it.", "Rosalind Franklin"),
        ("It is written in Julia.", "Julia"),
        ("It came with 10.2.3.4-beta today.", "10.2.3.4-beta"),
        ("I live at 8748 Spruce Ave, Bristol, CO 11961.", "Bristol"),
        ("Go to: The Old Forge, Much Wenlock", "The Old Forge"),
        ("i live at twelve larch close now", "twelve larch close"),
    ],
)
def test_what_may_be_needed_and_may_be_personal_is_left_for_a_person(text, value):
    assert (value in redact(text, reviewed=True), value in listed(text)) == (True, True)


@pytest.mark.parametrize(
    ("document", "values"),
    [
        ({"hotel": "Ritz", "address": "12 Oak Street", "phone": "212-664-7665"}, ["12 Oak Street", "212-664-7665"]),
        ("Play Jolene, then see ticket PLAT-2291 on 10.4.0.17.", ["Jolene", "PLAT-2291", "10.4.0.17"]),
        ("so tell hope that my password is sunshine", ["hope", "sunshine"]),
        ("katanya diterima sugeng tapi saya tidak kenal", ["katanya diterima sugeng tapi saya tidak kenal"]),
        ("Dostawa: 45/12 đường Bàu Cát 3, urodzona 3 maja 1956", ["45/12 đường Bàu Cát 3", "3 maja 1956"]),
        ({"assignee": "River Of Song"}, ["River Of Song"]),
    ],
)
def test_a_guess_is_listed_and_not_replaced(document, values):
    assert (redact(document, reviewed=True), set(values) - set(listed(document))) == (document, set())


def test_where_nobody_reviews_a_guess_is_replaced_but_not_what_is_known_or_used_as_a_thing():
    after = redact("Zorvana is on call with Marie Curie. We use Quillmere, and Quillmere is slow. PHONE 5550182736")
    assert [value in after for value in ("Zorvana", "Marie Curie", "and Quillmere", "0182736")] == [0, 1, 1, 0]


def test_a_customers_phone_goes_though_a_business_stands_beside_it():
    order = {"order_id": "W4821", "restaurant": "Ritz", "phone": "212-664-7665"}
    assert "7665" not in json.dumps(redact([order, {"hotel": "Ritz", "phone": "212-664-7665"}], reviewed=True))


@pytest.mark.parametrize(
    ("text", "name", "locale"),
    [
        ("Hola, me llamo Maria y mi pedido no es el que pagué por la web.", "Maria", "es_ES"),
        ("Merhaba, benim adım Gökçe ve bu sipariş için bir sorun var.", "Gökçe", "tr_TR"),
        ("اسمي هيثم وأريد حجز رحلة", "هيثم", "ar_AA"),
        ("मेरा नाम सुनीता है।", "सुनीता", "hi_IN"),
        ("My name is Maria and it is late.", "Maria", "en_US"),
    ],
)
def test_a_stand_in_stays_in_its_language(text, name, locale):
    before, after = text.split(name)
    names = import_module(f"faker.providers.person.{locale}").Provider
    new = redact(text).removeprefix(before).removesuffix(after)
    assert new != name
    assert new in {*names.first_names, *names.last_names}


def test_an_address_keeps_its_small_words():
    after = redact("17 bis impasse des Glycines. Rua Aspicuelta, 422, apto 31", reviewed=True)
    assert [word in after for word in ("bis impasse des", "Glycines", "apto", "Aspicuelta")] == [
        True,
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "gone"),
    [
        ("Send it on: Tobiah Wrenfield, 14 Larkspur Road, Leeds", "Tobiah Wrenfield"),
        ("Zorvana Okonjo here, about my bill.", "Zorvana Okonjo"),
        ("Mam na imię Bożydar. Adres: ul. Lipowa 14 m. 37, 31-155 Kraków", "Bożydar Lipowa 31-155"),
        ("他叫王建国。请寄给他：赵磊 13800571942", "建国 赵磊"),
        ("The patient (b. 03/09/2021) is well.", "03/09/2021"),
        ("my name is joost van der meulen", "joost meulen"),
        ("หมายเลข 1 1037 02071 81 1", "02071"),
    ],
)
def test_what_its_neighbours_give_away_is_replaced_before_any_review(text, gone):
    after = redact(text, reviewed=True)
    assert [value for value in gone.split() if value in after] == []


@pytest.mark.parametrize(
    ("document", "value"),
    [
        ({"isbn": "9780141439518", "title": "Emma", "stars": 2, "author": "Ottoline Wrenfield"}, "Ottoline Wrenfield"),
        ({"name": "Blue Door", "location": "Soho", "price": 40, "address": "12 Oak Street"}, "12 Oak Street"),
        ({"event": "Gala", "address_of_venue": "12 Oak Street"}, "12 Oak Street"),
        ("Wyślij do paczkomatu, 31-155", "31-155"),
    ],
)
def test_an_author_a_venue_and_a_bare_postcode_are_left_for_a_person(document, value):
    assert (redact(document, reviewed=True), value in listed(document)) == (document, True)


@pytest.mark.parametrize(
    "document",
    [
        "AuthenticationError: invalid login (chat_models.py, line 12). See /usr/lib/python3.12/x.py",
        "FAILED tests/test_orders.py::test_refund_order_12345",
        "It takes a userID int64. Use @dataclass or @app.route.",
        "WHERE o.customer_id=c.id AND name ILIKE $1",
        {"first_name": "TEXT", "last_name": "VARCHAR(50)", "customer_id": "int64", "user": "chat_models.py"},
        {"signature": "def parse(text)", "address": "localhost:5432", "commit_id": "9f3c2ab"},
        {"month": "2026-10", "customers": 120431, "active_accounts": 234871, "visits": 1934822},
        "| region | customers | refund |\n|---|---|---|\n| North | 120431 | 18234 |",
        "Mockito and Lodash broke, so Karpenter stopped. Ozempic replaces Jardiance.",
        "Leider war der Techniker am Montag nicht da.",
        "Pouvez-vous venir ?",
        {"books": [{"title": "Piranesi", "author": "Ottoline Wrenfield"}]},
    ],
)
def test_code_counts_products_and_everyday_words_stay_though_nobody_reviews(document):
    assert redact(document) == document


@pytest.mark.parametrize(
    ("document", "value"),
    [
        ({"driver": "overlay2"}, "overlay2"),
        ("Pass the customer id to lookup_customer", "lookup_customer"),
        ("Total orders: 18234", "18234"),
        ("Wysyłka do 80-180 Gdańsk", "80-180"),
    ],
)
def test_what_is_only_perhaps_an_id_is_listed(document, value):
    assert (redact(document, reviewed=True), value in listed(document)) == (document, True)


@pytest.mark.parametrize(
    ("document", "gone"),
    [
        (["Can I get the last four of your social?", "4471", "And your PIN?", "9035"], "4471 9035"),
        ("Date of birth? Oct 4th, '62", "'62"),
        ("Kundennr. 4471-0932, DNI 48291733K. Kod pocztowy: 02-495", "0932 48291733 02-495"),
        ({"username": "m.rashid"}, "rashid"),
        ("curl -u bob42:Tr0ub4dor https://api.x.io", "bob42 Tr0ub4dor"),
        ("저는 박서연입니다.", "서연"),
        ({"orders": [703151, 703162], "user": "mbianchi", "manager": "Dale Winter"}, "703151 bianchi Dale Winter"),
        ("   customer_id last_name   total\n0       104821     Young  1820.5\n1          977  van Cook   310.0",
         "104821 Young 977 Cook"),
    ],
)  # fmt: skip
def test_an_answer_a_foreign_label_and_a_data_frame_give_a_value_away(document, gone):
    after = json.dumps(redact(document, reviewed=True), ensure_ascii=False)
    assert [value for value in gone.split() if value in after] == []


def test_a_name_goes_though_a_foreign_word_stands_before_it():
    assert "Karadağ" not in redact("Merhaba, siparişim gelmedi. Ben Elif Karadağ, kargom nerede ve neden gecikti?")


@pytest.mark.parametrize(
    ("document", "gone", "kept"),
    [
        ("FP CCVI4012888888881881/0928 PAN5555555555554444EXP", "4012888888881881 5555555555554444", "CCVI EXP"),
        ("SMTP_PASS=made-up-55\nDB_PW=notreal99x\nRENDER_PASS=shadow", "made-up notreal", "shadow"),
        ("my pw is Dummy!Dummy1, the gate code is 4471", "Dummy 4471", "gate"),
        ("mijn wachtwoord is Nep!7788. Moje hasło to Udawane#12. 密码是886421。", "7788 Udawane 886421", "密码是"),
        ("my password is sunshine, and my birthday is june ninth", "sunshine june ninth", "birthday"),
        ({"geb": "17.09.1963", "тел": "204-71-38", "id_no": "1084527319"}, "1963 204-71 1084527319", "geb"),
        ({"doğum_tarihi": "21.08.1984", "n_conto": "1000/44821", "polisnummer": "Z-4410"}, "1984 44821 4410", "Z-"),
        ({"رقم الحساب": "4410229873", "운송장번호": "640122987713", "num_orders": "18234"}, "229873 987713", "18234"),
        ("d/o/b 22FEB84, flying 11JUN26. 生年月日は昭和58年4月9日です", "22FEB84 58年", "11JUN26 昭和"),
        (["Date of birth?", "october third nineteen eighty six"], "october third eighty", "nineteen"),
        ("its eighty one twelve mesquite drive", "eighty twelve mesquite", "drive"),
        ("it is hattiebee92 at outlook dot com", "hattiebee outlook", "example"),
        ("Tel. 0761/4418207", "4418207", "0761"),
        ([{"first_name": "Farrukh"}, "ZELLE TO FARRUKH NKEMELU RENT", "Nkemelu"], "NKEMELU Nkemelu", "ZELLE RENT"),
        ("1.NICHOLS/LEILANI MS", "NICHOLS LEILANI", "MS"),
        ("hey its mirek from accounts, on Zdeneks-iPhone. gruß annegret", "mirek Zdenek annegret", "accounts iPhone"),
        ({"买家": "郝建军", "接诊": "周明远", "科室": "高血压", "인수": "박성호"}, "建军 明远 성호", "高血压"),
        ("契約者：五十嵐 健太（イガラシ ケンタ）\n物件：パークハイツ", "五十嵐 健太 イガラシ", "パークハイツ"),
        ("खाताधारक: रामकिशन चौरसिया\nट्रेन का नाम: राजधानी", "रामकिशन चौरसिया", "राजधानी"),
        ("यात्री 2: प्रत्यूष त्रिपाठी, RAC", "प्रत्यूष त्रिपाठी", "RAC"),
        ("neue adresse Kemptener Str. 41a, 88131. danke", "Kemptener 41a 88131", "Str."),
        ("It is 3 Tanyard Cottages or 114 Fenwick Gardens. Ring twice.", "Tanyard Fenwick", "Cottages Ring"),
        ({"name": "order_status", "arguments": '{"number": "7741-903826"}'}, "903826", "number"),
    ],
)  # fmt: skip
def test_what_is_likely_to_be_personal_goes_though_nobody_reviews(document, gone, kept):
    after = json.dumps(redact(document), ensure_ascii=False)
    assert [value for value in gone.split() if value in after] == []
    assert [value for value in kept.split() if value not in after] == []


@pytest.mark.parametrize("value", ["655 01 48 92", "8 (916) 204-71-38", "twelve larch road", "高志强"])
def test_a_likely_value_is_listed_for_a_person_and_replaced_without_one(value):
    assert (redact(value, reviewed=True), listed(value), redact(value) == value) == (value, [value], False)


@pytest.mark.parametrize(
    "text",
    [
        "The password is read from stdin. Your password is ready. My bucket name is green.",
        "the config lives on the shared drive, a twenty minute drive away. three stores close at nine",
        "My birthday party is on march twenty third, so look at acme dot com",
        "first_pass: 2024-01-01 compiler_pass: mem2reg sha 4111111111111111abcdef",
        "Plot 100 250 30 45 and 120 135 150 165 for 3 Ocean Views",
        "客户：退款\n患者：头痛三天\n我想买韩国美食，主张建立新秩序",
        "고객: 환불해주세요\n강원도 구성원 이미지",
    ],
)
def test_what_only_sounds_like_a_personal_value_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize("folder", [r"C:\Users", r"\\files01\home", "%HOMESHARE%"])
@pytest.mark.parametrize("login", ["rquill2", "nquill2", "tquill2", "bquill2", "squill2"])
def test_a_login_in_a_windows_path_is_not_taken_for_an_escape(folder, login):
    after = redact({"username": login, "log": f"Home: {folder}\\{login}"})
    assert after["log"] == f"Home: {folder}\\{after['username']}"
    assert after["username"] != login


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Upgrade the VPN client to 7.2.14.118 first.", "7.2.14.118"),
        ("send it to the shop at ls6 3qb please", "ls6 3qb"),
        ("[00:14:02] Sunny: we can ship it", "Sunny"),
    ],
)
def test_what_may_be_a_version_a_postcode_or_a_speaker_is_listed(text, value):
    assert value in listed(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("la tarjeta terminada en 5108", "5108"),
        ("用尾号5108的卡", "5108"),
        ("请改寄到公司，15901274418，谢谢", "15901274418"),
        ("довідка для мами, 03.04.1961 р.н.", "03.04.1961"),
    ],
)
def test_a_foreign_cue_gives_a_number_away(text, value):
    assert value not in redact(text)
