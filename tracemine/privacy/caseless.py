"""Names and addresses in Chinese, Japanese, Korean and Hindi, which only the words around them give away."""

import re
from collections.abc import Iterator

from tracemine.privacy import vocabulary
from tracemine.privacy.hits import Hit

_HAN, _KANA = "\u4e00-\u9fff々", "\u30a1-\u30fc"
# Detectors read Hindi without its vowel signs, so "my name", "Mrs", "ji" and "son" are written so here.
_NAME = re.compile(
    rf"""(?: [我他她]叫|名字[是叫]|姓名[是:]\ ?|收件人[是:]\ ?|联系人[是:]\ ?|老公|老婆|丈夫|妻子|儿子|女儿 )
        ([{_HAN}]{{2,4}})(?![{_HAN}])
    | (?<![{_HAN}{_KANA}])([{_HAN}{_KANA}]{{1,6}}(?:\ [{_HAN}{_KANA}]{{1,4}})?)
        (?=と申します|様(?![子々])|さん|さま|くん)
    | (?<![{_HAN}])([{_HAN}]{{1,3}})(?=先生|女士|小姐)
    | (?:名前|氏名)[は:]\ ?([{_HAN}{_KANA}]{{2,6}}(?:\ [{_HAN}{_KANA}]{{1,4}})?)
    | (?:[给找]|我[姐哥妈爸弟妹]{{1,2}}|朋友|同事|(?<![{_HAN}])(?=[{_HAN}]{{2,3}}[,\ ]+1[3-9]\d[\d\ -]{{8}}))
        (?P<surname>[{_HAN}]{{2,3}})(?![{_HAN}])
    | (?:이름은|저는(?=\ [김이박최정강조윤장임한오서신]\w\w입))\ ([가-힣]{{2,4}}?)(?=입니다|이에요|예요|이고)
    | \b([가-힣]{{3}})(?=\ ?(?:고객님|씨)\b)
    | (?<=[{_HAN}\0]\()([{_KANA}]{{2,8}}\ [{_KANA}]{{2,6}})(?=\))
    | \b(?:मर\ नम|शरमत|शर)\ (\w+(?:\ (?!ह\b)\w+)?) | \b(\w{{2,20}})(?=\ ज\b)
    | \b(?:बट|पतन?|भई|बहन)\ (\w{{3,20}})(?=\ [कनस]\b)""",
    re.VERBOSE,
)
_CHINESE = (
    "欧阳|司马|诸葛|上官|[王李张刘陈杨赵吴徐孙胡朱郭罗郑梁宋唐韩冯邓曹彭肖蒋蔡潘袁董杜魏吕丁沈姚卢崔"
    "谭廖贾郝邹孟秦邱侯邵張劉陳楊趙吳]"
)
_CHINESE_WORDS = "[黄周马何高林谢许曾田于余叶程苏任姜钟陆汪范金石夏韦方白熊江尹薛雷龙黎史陶贺毛顾钱戴严]"
"""Surnames that begin many words too."""
_CHINESE_GIVEN = (
    "[伟芳娜敏静丽强磊军洋勇艳杰娟涛明超秀兰霞平刚桂英华玉萍红玲芬燕彬鹏辉斌宇浩凯健俊帆旭宁林欣佳婷雪慧"
    "莹倩琳颖晶建国志文晓小海春梅荣德永庆东波峰亮飞鑫博涵轩怡梓子雨思嘉诗琪瑶萱晨阳岚远民成新忠义祥福生云"
    "凤珍淑惠美婉雅芝莉丹洁璐悦彤睿泽豪毅振立宏伦]"
)
_KOREAN = (
    "(?:남궁|황보|제갈|선우|[김이박최정강조윤장임한오서신권황안송류전홍고문양손배백허유남심노하곽"
    "성차주우구민진엄채원천방현탁])"
)
_KOREAN_GIVEN = "[민서준지현우수영진은호성재윤하예도연아희경정미숙혜주원동훈태승유나채시건선철석순옥빈린율환규용욱]"
_LIKE_A_NAME = re.compile(
    rf"""(?!韩国|(?<=[主紧扩夸])张)(?:{_CHINESE}){_CHINESE_GIVEN}{{2}}
    | \A(?:{_CHINESE})(?![子国诗红梅]){_CHINESE_GIVEN}\Z
    | (?:(?<!\w)|(?<=[给找叫妈爸姐哥弟妹友事])){_CHINESE_WORDS}{_CHINESE_GIVEN}{{2}}
    | (?:{_CHINESE}|(?<=[找请给]){_CHINESE_WORDS})(?=医生|老师|师傅|经理)
    | (?:\A|(?<=:\ ))(?!최우|[구고]|..[도시]){_KOREAN}{_KOREAN_GIVEN}{{2}}(?![\w ])
    | \b{_KOREAN}\w\w(?=\ (?:님|선생님|기사님|과장|대리|팀장|부장))
    | (?<=(?:남편|아내|아들|친구|동료)\ ){_KOREAN}{_KOREAN_GIVEN}{{2}}
    | \b{_KOREAN_GIVEN}{{2}}(?=이?\ (?:엄마|아빠|어머니))""",
    re.VERBOSE,
)
"""A common surname before the characters that given names are made of, or before a title."""
_WITH_A_SURNAME = re.compile(
    rf"(?<![{_HAN}\u3040-\u30ff])[{_HAN}]{{1,3}} [{_HAN}]{{1,3}}(?![{_HAN}\u3040-\u30ff])"
    rf"|(?<![{_HAN}])[{_HAN}]{{2,3}}(?=[部課社係]長|先輩)"
)
"""Two words with a space between them inside text of another script, or one before a rank."""
_NOBODY = re.compile(
    "(?:이미지|안정성|유연성|お?客|皆|奥|神|仕|同|多|模|旦那|担当者|[子娘母父兄姉]|各位|这位|那位|好的|你好|您好|谢谢)"
)
_BORN_IN_AN_ERA = re.compile(r"(?:生年月日|誕生日)[は:] ?((?:大正|昭和|平成|令和)\d\d?年\d\d?月\d\d?日)")
_ADDRESS = re.compile(
    rf"""[{_HAN}]{{1,4}}[区县町村][{_HAN}]{{0,8}}\d{{1,5}}(?:丁目|番地?|[号號]|-\d)[\d号號番幢栋楼单元室层-]*
        (?:\ [{_KANA}][{_HAN}{_KANA}]{{1,12}}\d{{2,4}})?
    | (?:मकन|गल|फलट)\ (?:नबर\ )?\d+(?:,?\ (?:\w+\ )?(?:\d{{1,6}}|नगर|मरग)\b)*
    | [가-힣]{{2,8}}[로길]\ ?\d{{1,4}}(?:[가-힣]?길\ \d+)?(?:-\d+)?(?![\d가-힣])(?:,?\ \d+[동호층])*
    | [{_HAN}]{{2,3}}(?:路|街|大道)\d{{1,5}}[号號][\d幢栋楼单元室层-]*""",
    re.VERBOSE,
)


def find(text: str) -> Iterator[Hit]:
    yield from (Hit(*match.span(), "address") for match in _ADDRESS.finditer(text))
    yield from (Hit(*match.span(1), "postcode") for match in re.finditer(r"〒 ?(\d{3}-?\d{4})", text))
    yield from (Hit(*match.span(1), "birth_date") for match in _BORN_IN_AN_ERA.finditer(text))
    for match in _NAME.finditer(text):
        is_borne = not match["surname"] or vocabulary.is_surname(match["surname"][0])
        if is_borne and not _NOBODY.fullmatch(match[match.lastindex or 0]):
            yield Hit(*match.span(match.lastindex or 0), "person")
    for match in _LIKE_A_NAME.finditer(text):
        if not _NOBODY.fullmatch(match[0]):
            yield Hit(*match.span(), "person", guess=True, weak=True)
    for match in _WITH_A_SURNAME.finditer(text):
        if any(map(vocabulary.is_surname, match[0].split())):
            yield Hit(*match.span(), "person", guess=True)
