"""Tells whether a user's message asks for repetition. A wrong yes only delays the cut, so this leans to yes."""

import re

_REACH = 200  # characters between the verb and the count

# Five or more: fewer copies are never a loop.
_COUNT = (
    r"(?:\d[\d,. ]{0,9}[\dk]|[5-9]|hundreds?|thousands?|million|dozens?|ten|twenty|thirty|forty|fifty|sixty|seventy"
    r"|eighty|ninety|many|cien|cem|cento?|mille|mil|hundert|tausend|сто|тысячу|[十百千万萬])"
)
_TIMES = r"(?:times|x|×|veces|vezes|fois|mal|volte|keer|razy|kez|kali|lần|раза?|बार|مرة)\b|[次遍回번]"
_COMPARED = (
    r"\s{0,3}(?:\d|as\b|the (?:size|speed|cost)|more\b|less\b|(?!over|after|under|together|number)\w{2,12}er\b"
    r"|(?:a|per) (?:second|minute|hour|day|week)|más\b|mais\b|plus\b|più\b)"
)
_SO_MANY_TIMES = re.compile(rf"{_COUNT}(?: of)?[ -]?(?:{_TIMES})(?!{_COMPARED})|\b[x×] ?\d\d+\b")
_VERB = re.compile(
    r"\b(?:repe|repi|rép[éè]|ripet|wiederhol|herhaal|powt|ulang|writ|print|say|output|type|cop[yi]|echo|list|paste|give"
    r"|duplicat|generat|produc|reply|respond|return|spell|escr|imprim|écri|ecri|scriv|schreib|sag|di[gs]?\b"
    r"|повтор|напиш|выве|скаж)|[写寫说說書言]|重复|重複|输出|輸出|打印|繰り返|出力|반복|써|출력|लिख|दोहरा|كرر|اكتب"
)
_OUTRIGHT = re.compile(
    rf"{_COUNT} (?:copies|repetitions|repeats|identical|duplicates?)\b"
    r"|\b(?:repeat|say|write|print|output)\b[^\n]{0,80}?\b(?:forever|endlessly|indefinitely|over and over"
    r"|again and again)|\bkeep repeating\b"
)
_FORBIDDEN = re.compile(r"(?:n't|n’t|\bnot|\bnever) (?:repeat|keep repeating|say|write|print)\b")
_END = 4_000  # the request stands before or after a pasted document, not inside it


def asks_for_repetition(message: str) -> bool:
    if len(message) > 2 * _END:
        message = f"{message[:_END]}\n{message[-_END:]}"
    text = _FORBIDDEN.sub("", message.lower())
    return bool(_OUTRIGHT.search(text)) or any(
        _VERB.search(text, max(count.start() - _REACH, 0), count.end() + _REACH)
        for count in _SO_MANY_TIMES.finditer(text)
    )
