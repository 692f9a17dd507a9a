"""The words that keys and labels are made of, in English, Hebrew and Persian. A phrase is written without spaces."""

from typing import TYPE_CHECKING

from tracemine.privacy.hits import words

if TYPE_CHECKING:
    from tracemine.privacy.meaning import Meaning

_TERMS: "dict[Meaning, str]" = {
    "person": """
        firstname lastname middlename givenname familyname fullname surname forename fname lname maidenname
        nickname legalname preferredname nameoncard nameonaccount accountname billingname shippingname signature
        middleinitial vorname nachname nombre apellido prenom
        שםפרטי שםמשפחה שםמלא שםלקוח שם נמען
        نام نامخانوادگی""",
    "email": "email emailaddress mail מייל אימייל ایمیل",
    "phone": """
        phone telephone tel mobile cell cellphone fax msisdn whatsapp landline callerid contactnumber
        callbacknumber contactno fromnumber tonumber telefon telefono
        טלפון נייד פלאפון פקס סלולרי וואטסאפ
        تلفن موبایل همراه تماس فکس""",
    "address": """
        address addr street addressline streetline addrline housenumber houseno apartment apt suite pobox residence
        buildingnumber unitnumber strasse direccion adresse
        כתובת רחוב
        آدرس نشانی خیابان پلاک""",
    "postcode": "zip zipcode postcode postalcode postal plz eircode cep מיקוד کدپستی",
    "card": "card creditcard debitcard cc pan visa mastercard amex כרטיס אשראי کارت",
    "last_four": "lastfour lastfourdigits lastdigits cardending endingin endingwith endsin endswith",
    "iban": "iban شبا",
    "national_id": """
        ssn socialsecurity socialinsurance nationalid nationalinsurance nino ninumber sin tin taxid taxnumber
        taxpayerid passport driverlicense driverslicense driverslicence drivinglicence drivinglicense licensenumber
        licencenumber governmentid idcard identitycard identitynumber nationalcode nhs medicare medicaid aadhaar
        cpf dni bsn pesel teudatzehut
        תז זהות דרכון
        ملی شناسنامه گذرنامه پاسپورت""",
    "birth_date": "dob birth birthdate birthday dateofbirth born birthdt bday geburtsdatum לידה تولد",
    "ip": "ip ipaddress ipaddr ipv remoteaddr",
    "secret": """
        password passwd pwd passphrase passcode pin otp cvv cvc secret secretkey apikey accesskey privatekey
        signingkey token authorization cookie credential securitycode verificationcode securityanswer
        סיסמה סיסמא
        رمز رمزعبور""",
    "id": """
        username login handle pnr locator cus usr mrn imei imsi iccid serial vin licenseplate plate mac macaddress
        frequentflyer customerref""",
    "coordinate": "lat lng lon latitude longitude",
    "party": """
        user customer cust client member patient passenger pax guest traveler traveller person people contact
        holder cardholder accountholder policyholder owner recipient sender receiver payee payer beneficiary buyer
        shopper subscriber employee student applicant tenant driver rider caller author requester assignee spouse
        child parent guardian dependent mother father kin insured claimant borrower doctor physician prescriber
        nurse attendee candidate profile consignee counterparty signer shipto billto emergencycontact
        לקוח משתמש נוסע מטופל מנוי
        مشتری کاربر مسافر بیمار گیرنده""",
    "record": """
        order ord reservation booking confirmation itinerary ticket payment paymentmethod transaction txn transfer
        account acct acc bill invoice inv receipt statement refund return rma claim case dispute policy
        subscription contract loan mortgage wallet giftcard certificate voucher device line sim meter shipment
        tracking parcel delivery appointment visit encounter prescription rx record chart membership loyalty
        application purchase cart charge insurance reference ref paypal
        הזמנה חשבון חשבונית משלוח פנייה פוליסה עסקה מעקב סידורי
        سفارش حساب رزرو فاکتور پیگیری رهگیری قبض پرونده اشتراک""",
    "catalogue": """
        sku upc ean gtin isbn asin mpn ndc icd cpt version routing sortcode swift bic iata toolcallid tooluseid
        מקט""",
    "thing": """
        product item variant plan flight train model part catalog catalogue category brand color colour material
        style size option store branch warehouse merchant vendor supplier manufacturer company organization org
        business bank airline carrier airport station hotel room seat gate city town state province county region
        country origin destination currency tier cabin status type tariff bundle package addon offer promo
        promotion coupon discount feature service drug medication medicine diagnosis procedure department clinic
        hospital pharmacy course tool function
        מוצר פריט טיסה דגם עיר חבילה
        کالا محصول پرواز مدل شهر""",
    "measure": """
        price amount total subtotal cost fee balance tax due limit quantity qty count rate weight year date time
        timestamp ts at tokens duration gb mb minute point mile index score
        מחיר סכום
        قیمت مبلغ""",
}
MEANINGS = {term: meaning for meaning, listing in _TERMS.items() for term in listing.split()}

MACHINERY = words("""
    article document doc file call trace span observation thread assistant response completion project run step
    message event error agent app template request prompt test""")
"""Nouns whose ids point at nobody, though their contents may: a message_id stays, and a message is read as prose."""
IDS = words("id uuid guid uid identifier")
MARKERS = IDS | words("number num no nr nbr code מספר מס קוד מזהה شماره کد شناسه")
"""What turns a noun into the label of an id: order number."""
QUALIFIERS = words("""
    value str string text raw masked formatted normalized primary secondary new old list e iso info information
    detail data on file history used get""")
"""What may follow the head of a key and leave its meaning alone: phone_e164."""
COUNTING = words("is has num n max min total count")
"""A key that starts so holds a flag or a count: num_orders."""
COUNTED = words("payment refund charge bill invoice transfer loan mortgage claim purchase line record user customer")
"""Nouns that a sum or a count may follow."""
FILLERS = words("""
    is are was were be been s it its that this these those the a an my your his her their our should would might
    could must as of to new old following also actually now still just correct i think believe here other another
    second first again which under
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
