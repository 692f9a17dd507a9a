"""Model-written conversations from several domains, each with the values that must go and those that must stay."""

import json


def chat(*turns):
    """A string is a turn, the user's and the assistant's in rotation. A tuple is a call: tool, arguments, result."""
    messages, role = [], "user"
    for turn in turns:
        if isinstance(turn, str):
            messages.append({"role": role, "content": turn})
            role = "assistant" if role == "user" else "user"
            continue
        name, args, result = turn
        call = {"id": "call_7Hq2", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        content = result if isinstance(result, str) else json.dumps(result)
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": "call_7Hq2", "name": name, "content": content})
    return messages


RETAIL = chat(
    "I want to swap the keyboard that I got last week.",
    "Sure. What are your name and zip code?",
    "Ines Okonkwo, 30318.",
    ("find_user_id_by_name_zip", {"first_name": "Ines", "last_name": "Okonkwo", "zip": "30318"}, "ines_okonkwo_4471"),
    ("get_user_details", {"user_id": "ines_okonkwo_4471"}, {
        "name": {"first_name": "Ines", "last_name": "Okonkwo"},
        "address": {"address1": "418 Larkspur Drive", "address2": "Suite 771", "city": "Charlotte", "zip": "30318"},
        "payment_methods": {"paypal_6620815": {"source": "paypal", "id": "paypal_6620815"}},
        "orders": ["#W8843017", "#W1937264"],
    }),
    ("get_order_details", {"order_id": "#W8843017"}, {
        "items": [{"name": "Herman Miller Chair", "product_id": "2125550143", "item_id": "4155552671", "price": 4471,
                   "options": {"color": "brown", "switch type": "clicky"}}],
        "fulfillments": [{"tracking_id": ["770412938561"], "item_ids": ["4155552671"]}],
    }),
    ("get_product_details", {"product_id": "2125550143"}, {"variants": {"6502530000": {"available": True}}}),
    "Thanks, Ines. Order W8843017 has a Herman Miller Chair (4155552671) at $4471. Call it 6502530000 instead? "
    "It ships to 418 Larkspur Dr, Charlotte, NC 30318, and the refund goes to PayPal 6620815.",
)  # fmt: skip

TELECOM = chat(
    "No data since Monday. My number is (415) 867-2210.",
    ("get_customer_by_phone", {"phone_number": "415-867-2210"}, {
        "customer_id": "C4402", "full_name": "Tobias Green", "date_of_birth": "1979-11-23", "line_ids": ["L7731"],
        "bill_ids": ["B9054"], "msisdn": 14158672210, "account_status": "Active", "created_at": "2021-03-04T10:00:00",
    }),
    ("get_details_by_id", {"id": "L7731"}, {
        "line_id": "L7731", "plan_id": "P4402", "device_id": "D5518", "imei": "356938035643809", "data_used_gb": 15.1,
        "plan": {"name": "Premium Plus", "price_per_month": 65.0}, "device": {"model": "Pixel 8"},
    }),
    "Mr Green, born November 23, 1979: line L7731 is on Premium Plus (P4402). The green light means that Wi-Fi Calling "
    "is on. Bill B9054 of $65.00 is due on 2025-03-19.",
)  # fmt: skip

BANKING = chat(
    "Send 1200 to Marguerite Vandersloot, IBAN NL91 ABNA 0417 1643 00, from the account ending in 9932.",
    ("listAccounts", {"CustomerRef": "K-55120983"}, {"accounts": [{
        "acctNo": 7710459932, "holderName": "DUC PHAM", "routingNumber": "021000021", "balance": 55120.98,
        "cards": [{"pan": "5425233430109903", "cvv": "417", "brand": "Mastercard"}], "taxId": "536-90-4399",
        "transactions": [{"id": "txn_8fK2pQ71xx", "merchant": "Wells Fargo", "amount": 1200, "date": "2026-02-11"}],
    }]}),
    "Duc, a transfer of 1200 from 7710459932 is ready. Your card **** 9903 was last used at Wells Fargo.",
)  # fmt: skip

HEALTH = chat(
    "hi this is rosalind achterberg, i need a refill of lisinopril",
    ("patient_lookup", {"q": "rosalind achterberg"}, {"resourceType": "Patient", "patient": {
        "id": "8841207", "name": [{"given": ["Rosalind"], "family": "Achterberg"}], "birthDate": "1952-07-04",
        "telecom": [{"system": "phone", "value": "+44 20 7946 0958"}], "insurance": {"member-id": "XQH449120077"},
        "address": [{"line": ["7 Quillfeather Mews"], "postalCode": "NW1 6XE", "city": "London"}],
        "medications": [{"drug": "Zestril", "ndc": "0310-0130-10", "rx_no": "RX-6619204", "prescriber": "Dr. Osei"}],
        "diagnosis_code": "E11.9",
    }}),
    "Dr. Osei renewed Zestril 10mg (RX-6619204) for MRN 8841207, DOB 07/04/1952. Ring 020 7946 0958 on 2026-03-03.",
)  # fmt: skip

HEBREW = chat(
    "שלום, אני רונית אשכנזי, ההזמנה 88213345 לא הגיעה. תתקשרו ל-054-7712093.",
    ("get_order", {"מספר_הזמנה": 88213345}, {
        "שם_לקוח": "רונית אשכנזי", "טלפון": "+972547712093", "כתובת": "רחוב התאנה 27", "מקט": "482019375", "מחיר": 349,
    }),
    "שלחנו לרונית הודעה. הפריט 482019375 יגיע לרחוב התאנה 27 מחר, במחיר 349 ש\"ח.",
)  # fmt: skip

PERSIAN = chat(
    "سلام، من بهرام نیک‌نژاد هستم. شماره سفارش ۷۷۸۱۲۳۴ است و موبایلم ۰۹۱۲۴۴۵۸۸۷۱.",
    ("get_order", {"order_no": "7781234"}, {"buyer": "بهرام نيك‌نژاد", "mobile": "+989124458871", "total": 350000}),
    "آقای نیک‌نژاد، سفارش ۷۷۸۱۲۳۴ به مبلغ ۳۵۰۰۰۰ تومان ارسال شد. به امید دیدار.",
)  # fmt: skip

LABELLED = {
    "retail": (
        RETAIL,
        "Ines|Okonkwo|30318|okonkwo_4471|Larkspur|6620815|W8843017|W1937264|770412938561",
        "Herman Miller Chair|2125550143|4155552671|6502530000|$4471|Charlotte|brown|find_user_id_by_name_zip|call_7Hq2",
    ),
    "telecom": (
        TELECOM,
        "2210|C4402|Tobias|Mr Green|1979|L7731|B9054|D5518|356938035643809",
        "P4402|Premium Plus|Pixel 8|green light|Wi-Fi Calling|65.00|2025-03-19|2021-03-04T10|Active|15.1",
    ),
    "banking": (
        BANKING,
        "Marguerite|Vandersloot|0417|9932|55120983|771045|Duc|Pham|542523|9903|4399|8fK2pQ71xx",
        "1200|021000021|55120.98|Wells Fargo|Mastercard|2026-02-11",
    ),
    "health": (
        HEALTH,
        "Rosalind|Achterberg|8841207|1952|7946|XQH449120077|Quillfeather|6XE|6619204|Osei",
        "lisinopril|Zestril|0310-0130-10|E11.9|London|2026-03-03|10mg",
    ),
    "hebrew": (HEBREW, "רונית|אשכנזי|88213345|7712093|התאנה", "482019375|349|שלום|הודעה|לרחוב"),
    "persian": (PERSIAN, "بهرام|نیک‌نژاد|نيك‌نژاد|۷۷۸۱۲۳۴|7781234|۴۴۵۸۸۷۱|4458871", "350000|۳۵۰۰۰۰|امید|سفارش"),
}
