"""What `tracemine redact` finds, what it leaves, and the stand-ins that it invents."""

import csv
import io
import json
import re
import string
from random import Random
from uuid import UUID

import pytest
from stdnum import iban, luhn
from stdnum.il import idnr

from tests.support import tracemine, write
from tests.support.conversations import BANKING, LABELLED, RETAIL, TELECOM
from tracemine.text import decoded


@pytest.fixture(autouse=True)
def seeded_stand_ins(monkeypatch):
    """A long random number may hold a short original by chance."""
    monkeypatch.setattr("tracemine.redact._RANDOM", Random(1))


def redact(document, *options):
    if isinstance(document, str):
        return tracemine("redact", *options, stdin=document).out
    return tracemine("redact", *options, stdin=json.dumps(document)).json


def opened(messages):
    """Return the messages as one text, with the escapes of JSON inside strings undone."""
    calls = [call["function"] for message in messages for call in message.get("tool_calls", ())]
    parts = [*(message["content"] for message in messages), *(call["arguments"] for call in calls)]
    return json.dumps(
        [*map(decoded, parts), [(m.get("name"), m.get("tool_call_id")) for m in messages]], ensure_ascii=False
    )


def occurrences(value, text):
    return len(re.findall(rf"(?<![a-z]){re.escape(value.lower())}(?![a-z])", text.lower()))


def noise(size, alphabet=string.ascii_letters + string.digits):
    return "".join(Random(size).choices(alphabet, k=size - 1)) + "7"


@pytest.mark.parametrize("domain", LABELLED)
def test_personal_values_go_and_what_a_replay_needs_stays(domain):
    messages, must_go, must_stay = LABELLED[domain]
    before, after = opened(messages), opened(redact(messages))

    assert [value for value in must_go.split("|") if not occurrences(value, before) or occurrences(value, after)] == []
    assert [v for v in must_stay.split("|") if not 0 < occurrences(v, before) <= occurrences(v, after)] == []


def test_a_value_has_one_stand_in_in_prose_arguments_results_and_keys():
    messages = redact(RETAIL)
    asked = json.loads(messages[3]["tool_calls"][0]["function"]["arguments"])
    user = json.loads(messages[6]["content"])
    ((payment_id, payment),) = user["payment_methods"].items()

    assert messages[2]["content"] == "{first_name} {last_name}, {zip}.".format(**asked)
    assert re.fullmatch(r"{first_name}_{last_name}_\d{{4}}".format(**asked).lower(), messages[4]["content"])
    assert payment["id"] == payment_id
    for part in (user["orders"][0][1:], payment_id.removeprefix("paypal_"), user["address"]["address1"][:-3]):
        assert part in messages[-1]["content"]


def test_other_spellings_of_a_phone_and_a_birth_date_change_in_step():
    messages = redact(TELECOM)
    customer = json.loads(messages[2]["content"])
    year, _, day = customer["date_of_birth"].split("-")

    assert re.sub(r"\D", "", messages[0]["content"]) == str(customer["msisdn"])[1:]
    assert f" {day}, {year}" in messages[-1]["content"]
    assert year in ("1978", "1980")


def test_stand_ins_keep_their_type_check_digits_and_last_four():
    messages = redact(BANKING)
    (account,) = json.loads(messages[2]["content"])["accounts"]

    assert iban.is_valid(re.search(r"NL[\w ]+", messages[0]["content"])[0])
    assert f"ending in {account['acctNo'] % 10_000}" in messages[0]["content"]
    assert luhn.is_valid(account["cards"][0]["pan"])
    assert f"**** {account['cards'][0]['pan'][-4:]}" in messages[-1]["content"]
    assert account["holderName"].isupper()
    assert idnr.is_valid(redact({"national_id": "039337423"})["national_id"])


def test_stand_ins_keep_their_script():
    assert re.fullmatch(r"שמי [א-ת]+ [א-ת]+", redact("שמי רונית אשכנזי"))
    assert re.fullmatch(r"موبایل ۰۹۱۲[۰-۹]{7}", redact("موبایل ۰۹۱۲۴۴۵۸۸۷۱"))
    name, note = redact({"full_name": "王小明", "note": "请联系王小明先生"}).values()
    assert note == f"请联系{name}先生" != "请联系王小明先生"


@pytest.mark.parametrize(
    "text",
    [
        "Could you tell «Thandiwe» that it shipped?",
        "I spoke with «Will» «Brown» and «Zbigniew» «Q». «Wrzesniewski».",
        "my name is «oluwaseun» «adeyemi» and i want a refund",
        "Best regards,\n«Hope»",
        "It is for «Ana» van der «Meulen»'s son.",
        "Deliver to «742» «Evergreen» Terrace, Apt. «12», Austin, TX «78701». Thanks!",
        "Die Lieferung an «Lindenstraße» «15», «10115» Berlin fehlt.",
        "I moved to «12» rue de «Rivoli», «75001» Paris",
        "postcode «SW1A» «2AA»",
        "Reach me on +49 30 «90182044» or (212) «664-7665» x«4410».",
        "Reservations: «IIHXDG», «BOH180» and «4WQ150», on flight HAT170.",
        "The confirmation number for my flight is «KRT4821».",
        "Invoice INV-«20417» and gift_card_«5094406» and ticket #«481516»",
        "My SSN is «536-90-4399», passport no. X«4829175».",
        "I was born on «3rd March 1988» and fly on 3rd March 2027.",
        "blocked from «93.184.216.34» and «2a02:6b8::2:242», not 127.0.0.1",
        "User(first_name='«Sky»', id=«48213», created=1715000000)",
        '{"note": "call\\n«Olga»", "surname": "«Stone»", "email": "«dv%40mail.ru»", "cut off',
        "<customer_name>«Rain» «Field»</customer_name>",
        "Mail «jo\u200bhanna».«berg»@«proton.me» from /home/«jberg»/app",
        "Ship it to al. «Sawickiej» «41», or to «Strandgränd» «99», or to Via «Roma» «131».",
        "It went to «Damianring» «746», «40383» «Skövde», not to «517» «Broadway», Suite «12».",
        "Change it to «101» Highway, New York, NY «10001»",
        "deliver to «9068» «martinez» springs suite «402» pls",
        "I was at «12» «Victoria» Way but now I'm in Fort Worth, «76112».",
        "My postcode is «63-835». Reach me at 055«8296673».",
        "About W«6955555» and cus_«NXNObOrNolFIBX»: the one-time code is «858183».",
        "Sure, it's «Lei» «Khan». Take care, «Sofia»! «Sydney» said that «Jenkins» called.",
        "«Dyson» «Garcia» (ID: «48213») told us to Google «Olga» «Petrenko».",
        'sshd: Failed password for «oware» from ::1\n::1 - «hoodkyle» [04/Mar/2025:10:12:01] "GET /"',
        "| Name | Order | Item ID |\n|---|---|---|\n| **«Hope» «Stone»** | «4481230» | 8384507844 |\n\nIs 1200 OK?",
        "גרה בשדרות «הנשיא» «104» דירה «12», הכרטיס מסתיים ב-«4471»",
    ],
)
def test_prose_loses_the_marked_parts_and_nothing_else(text):
    parts = re.split("[«»]", text)
    pattern = "".join("(.+)" if place % 2 else re.escape(part) for place, part in enumerate(parts))

    result = re.fullmatch(pattern, redact("".join(parts)))

    assert [old for old, new in zip(parts[1::2], result.groups(), strict=True) if old == new] == []


@pytest.mark.parametrize("key", ["message", "error", "request", "status", "date", "destination", "notes"])
@pytest.mark.parametrize("text", ["Olga Petrenko", "We could not reach Olga Petrenko at home today."])
def test_no_key_hides_a_name(key, text):
    assert not re.search("Olga|Petrenko", json.dumps(redact({key: text, "ticket": {"name": text, "price": 1}})))


@pytest.mark.parametrize(
    "text",
    [
        "Will you help? May I return the Rose Gold iPhone 15 Pro Max, SKU A2849-RG, model WH1000XM5?",
        "Flight UA1234 from Charlotte to San Francisco leaves John F. Kennedy International at 14:30 on 2026-05-04.",
        "A refund of 1200 and a payment of 25000 were made; see line 1234, error code E4012 and promo code SAVE20.",
        "Call 1-800-555-0199 or write to support@acme.com. Orders over $50 ship in 3-5 business days.",
        "Item 4202497723, a 2 TB hard drive, is a 10 minute drive away. Take Metformin with Espresso Machine water.",
        "gpt-4o-2024-08-06, version 1.2.3.4, request 550e8400-e29b-41d4-a716-446655440000 at 1715000000000",
        "Your password must be 8 characters. Set api_key=${API_KEY} or token: <your token>.",
        "The Garden Hose (2632025885), the Desk Lamp (8384507844) and a Smart Watch (ID: 9408160950) have shipped.",
        "A Dyson Airwrap, Bosch drills and a Calvin Klein shirt from Trader Joe's. Works with Amazon Alexa.",
        "Mozilla/5.0 Chrome/120.0.0.0, SDK 4.12.0.1; git push -u origin main:main",
        "Name, address, and zip\nSure, here you go, thanks",
        "London, please, via Slack 3 times. That is your destination, Sydney.",
        "אור השמש חזק, ויש גל חום. טיסה LY315 עולה 1,250 שקלים.",
        '{"usage": {"input_tokens": 1200, "total_tokens": 123456}, "email": null, "phone": "N/A", "has_phone": true}',
        '{"properties": {"email": {"type": "string", "description": "The address"}}, "required": ["first_name"]}',
    ],
)
def test_what_is_not_personal_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n\n"])
def test_a_column_goes_or_stays_by_its_heading(separator, ending):
    headings = ["Customer ID", "SURNAME", "dob", "Street", "Zip", "Phone", "SKU", "Price"]
    rows = [["481230", "Stone", "1990-04-05", "Kesk 53, Pärnu", "30318", "5550182736", "0558296673", "19.99"]] * 2
    table = io.StringIO()
    csv.writer(table, delimiter=separator, lineterminator=ending).writerows([["Export"], headings, *rows])

    _, *result = filter(None, csv.reader(redact(table.getvalue()).splitlines(), delimiter=separator))

    assert (result[0], result[1]) == (headings, result[2])
    assert [new == old for new, old in zip(result[1], rows[0], strict=True)] == [False] * 6 + [True] * 2


@pytest.mark.parametrize(
    "document",
    [
        {"role": "tool", "name": "get_customer", "content": '{"id": "48213"}'},
        {"name": "cancel_order", "arguments": {"id": "48213"}},
        {"id": "48213", "object": "customer"},
        {"key": "zip", "value": "48213"},
    ],
)
def test_an_object_can_say_what_its_id_or_value_is(document):
    assert "48213" not in json.dumps(redact(document))


def test_a_bare_id_gives_way_to_the_catalogue():
    document = ["Here it is. ID: 9408160950", {"item_id": "9408160950"}]

    assert redact(document) == document


def test_a_customers_name_stays_where_it_is_a_verb():
    result = redact({"first_name": "Mark", "note": "Mark the ticket as solved. Send Mark the bill."})

    assert result["note"] == f"Mark the ticket as solved. Send {result['first_name']} the bill."


def test_a_customer_called_will_is_told_from_a_question():
    result = redact({"first_name": "Will", "note": "Will you wait? Will can pay."})

    assert result["note"] == f"Will you wait? {result['first_name']} can pay."


def test_a_phone_with_an_extension_recurs():
    assert "3522116" not in redact({"phone": "+1-800-352-2116x933", "note": "it was 8003522116"})["note"]


def test_a_uuid_stays_a_uuid():
    old = "8efeb8c7-3745-4a16-beca-ab18b1980c8d"

    new = redact({"booking_id": old})["booking_id"]

    assert (UUID(new).version, set(new.split("-")) & set(old.split("-"))) == (4, set())


def test_mia_is_a_name_and_capital_mia_an_airport():
    result = redact({"first_name": "Mia", "last_name": "Li", "origin": "MIA", "note": "MIA LI flies JFK to MIA. <li>"})

    assert result["origin"] == "MIA"
    assert result["note"] == f"{result['first_name']} {result['last_name']} ".upper() + "flies JFK to MIA. <li>"


def test_a_name_that_only_an_id_shows_goes_from_prose_too():
    result = redact({"user_id": "mia_li_3668", "note": "MIA LI flies to MIA"})

    assert result["note"] == " ".join(result["user_id"].upper().split("_")[:2]) + " flies to MIA"


def test_a_system_prompt_keeps_its_policy_but_not_its_customer():
    policy = "You work for Zentrova. Order ids look like '#W0000000'. Offer Flexfare. You are talking to "

    content = redact([{"role": "system", "content": policy + "Olga Petrenko (olga@mail.ru)."}])[0]["content"]

    assert content.startswith(policy)
    assert not re.search("(?i)olga|petrenko", content)


@pytest.mark.parametrize(
    ("before", "size", "after"),
    [
        ("sk-ant-" + "api03-", 90, ""),
        ("ghp" + "_", 36, ""),
        ("xoxb" + "-", 40, ""),
        ("AIza", 35, ""),
        ("Authorization: Bearer ", 40, ""),
        ("postgres://app:", 12, "@db.internal/shop"),
        ("hvs" + ".", 90, ""),
        ("ntn" + "_", 46, ""),
        ("4815162342:A" + "A", 33, ""),
        ("curl -u admin:", 12, " localhost"),
        ("Cookie: sessionid=", 32, "; theme=dark"),
        ("https://discord.com/api/webhooks/1/", 68, ""),
        ("my password is ", 9, ", I think"),
        ("https://x.io/?api_key=", 32, "&page=2"),
        (f"eyJ{noise(20)}.eyJ{noise(30)}.", 43, ""),
        ("-----BEGIN RSA PRIVATE " + "KEY-----\n", 64, "\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_a_secret_goes_wherever_it_recurs(before, size, after):
    secret = noise(size)

    result = redact({"log": before + secret + after, "again": json.dumps([f"\n{before}{secret}{after}"])})

    assert secret[-8:] not in json.dumps(result)
    assert result["log"].endswith(after)
    assert len(result["log"]) == len(before + secret + after)
    assert json.loads(result["again"]) == ["\n" + result["log"]]


def test_a_long_secret_under_a_key_goes_from_prose_too():
    secret = noise(120)

    assert secret[-12:] not in json.dumps(redact({"client_secret": secret, "error": f"rejected {secret}"}))


def test_an_address_cannot_receive_mail_and_distinct_ones_stay_distinct():
    result = redact(["kim@gmail.com", "kim@yahoo.com", "kim@example.com"])

    assert len(set(result)) == 3
    assert all(re.fullmatch(r"[a-z]+@example\.(com|org|net)", address) for address in result)


def test_stand_ins_differ_from_run_to_run_so_they_cannot_be_worked_back():
    assert len({redact("card 4929 1234 5678 9015") for _ in range(3)}) == 3


def test_keep_and_replace_reach_every_spelling():
    messages = redact(
        RETAIL, "--keep", "#W8843017", "--replace", "Ines Okonkwo=Test Person", "--replace", "30318=99999"
    )

    assert messages[2]["content"] == "Test Person, 99999."
    assert re.fullmatch(r"test_person_\d{4}", messages[4]["content"])
    assert opened(messages).count("W8843017") == opened(RETAIL).count("W8843017")
    assert "OLD=NEW" in tracemine("redact", "--replace", "Ines", code=2).err


def test_settings_add_keys_patterns_and_allowed_values():
    write("tracemine.toml", "[redact]\nkeys = ['pet name']\npatterns = ['ZX\\d+']\nallow = ['Olga Petrenko']\n")

    result = redact({"petName": "Biscuit", "note": "Olga Petrenko says Biscuit ate ZX12"})

    assert re.fullmatch(rf"Olga Petrenko says {result['petName']} ate [A-Z]{{2}}\d\d", result["note"])
    assert not re.search("Biscuit|ZX12", result["note"])


def test_a_sentence_after_suite_is_no_address():
    assert tracemine("redact", stdin="suite: ran fine 3 times").out == "suite: ran fine 3 times"
    assert "larkspur" not in tracemine("redact", stdin="address: the old larkspur road 12").out
