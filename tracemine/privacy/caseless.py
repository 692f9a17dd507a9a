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
    | (?<![{_HAN}{_KANA}])([{_HAN}{_KANA}]{{1,6}}(?:\ [{_HAN}{_KANA}]{{1,4}})?)(?=と申します|様(?![子々])|さん|さま)
    | (?<![{_HAN}])([{_HAN}]{{1,3}})(?=先生|女士|小姐)
    | (?:名前|氏名)[は:]\ ?([{_HAN}{_KANA}]{{2,6}}(?:\ [{_HAN}{_KANA}]{{1,4}})?)
    | (?:[给找]|我[姐哥妈爸弟妹]{{1,2}}|朋友|同事|(?<![{_HAN}])(?=[{_HAN}]{{2,3}}[,\ ]+1[3-9]\d[\d\ -]{{8}}))
        (?P<surname>[{_HAN}]{{2,3}})(?![{_HAN}])
    | (?:이름은|저는(?=\ [김이박최정강조윤장임한오서신]\w\w입))\ ([가-힣]{{2,4}}?)(?=입니다|이에요|예요|이고)
    | \b([가-힣]{{3}})(?=\ ?(?:고객님|씨)\b)
    | \b(?:मर\ नम|शरमत|शर)\ (\w+(?:\ (?!ह\b)\w+)?) | \b(\w{{2,20}})(?=\ ज\b)
    | \b(?:बट|पतन?|भई|बहन)\ (\w{{3,20}})(?=\ [कनस]\b)""",
    re.VERBOSE,
)
_NOBODY = re.compile("(?:お?客|皆|奥|神|仕|同|多|模|旦那|担当者|[子娘母父兄姉]|各位|这位|那位|好的|你好|您好|谢谢)")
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
    for match in _NAME.finditer(text):
        is_borne = not match["surname"] or vocabulary.is_surname(match["surname"][0])
        if is_borne and not _NOBODY.fullmatch(match[match.lastindex or 0]):
            yield Hit(*match.span(match.lastindex or 0), "person")
    # A surname and a given name with a space between them, inside text of another script.
    for match in re.finditer(
        rf"(?<![{_HAN}\u3040-\u30ff])[{_HAN}]{{1,3}} [{_HAN}]{{1,3}}(?![{_HAN}\u3040-\u30ff])", text
    ):
        if any(map(vocabulary.is_surname, match[0].split())):
            yield Hit(*match.span(), "person", guess=True)
