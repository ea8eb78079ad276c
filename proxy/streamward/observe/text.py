"""Text that is safe to show anywhere, and the words for what the proxy did."""

_LONGEST_NAME = 100

#: Each repair, as the log's reader and the status page's would say it.
_REPAIRS = {
    "retry": "retried",
    "failover": "failed over",
    "probe": "probed",
    "resume": "resumed",
    "history": "history adapted",
    "think_tags": "think tags moved",
    "rewrite": "text rewritten",
    "finish_added": "finish reason added",
    "finish_mapped": "finish reason mapped",
    "events_added": "missing events added",
    "converted": "reply converted",
    "repetitive": "marked repetitive",
    "empty": "marked empty",
}


def printable(text: str) -> str:
    """With no line break, terminal escape, change of direction or half a surrogate pair."""
    return text if text.isprintable() else "".join(char if char.isprintable() else "\ufffd" for char in text)


def model_name(name: str) -> str:
    """Clients choose these, so they can be of any length and hold anything."""
    return printable(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…") or "(unnamed)"


def repair_in_words(repair: str) -> str:
    return _REPAIRS.get(repair, repair.replace("_", " "))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
