"""Finds the places in a request that an error points at, and the changes that would mend what is there.

An error points by its `param`, by a path in any usual notation, or by the name of a field that the request has.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from streamward.config.refusal_rules import MendName
from streamward.mends import caching, parameters
from streamward.mends.catalogue import changes_for
from streamward.mends.clues import param_of, said_in, without_echo
from streamward.mends.draft import Draft
from streamward.mends.lessons import Change
from streamward.mends.parameters import Note, Setting, folded
from streamward.wire.conversation import Media, Message, Piece, Reasoning, TextContent, Tool, ToolCall, ToolResult
from streamward.wire.failure import Failure
from streamward.wire.fields import MISSING, get
from streamward.wire.jsonio import Json

_PATH = re.compile(r"""(?<![\w-])[a-z_]\w*+(?:\.?\[['"]?\w*+['"]?\]|[./]\w++| -> \w++)*+(?!-)""", re.I | re.ASCII)
_LOCATION = re.compile(r"""\bloc['"]?: ?[\[(]([^\])\n]{1,300})""")
_QUOTES = "'\"`"
#: Errors use these words in other senses too, so they name a field only in quotes or beside a colon, and not
#: in a line about the history.
_ORDINARY = re.compile(
    ".|user|usage|store|reasoning|thinking|model|models|stream|stop|text|include|prompt|provider|options|metadata|format"
    "|instructions|conversation|audio|functions|route|background|container|thread"
)
_ABOUT_HISTORY = re.compile(r"\b(?:role|block|item)s?\b", re.IGNORECASE)
_ABOUT_A_RANGE = re.compile(
    r"range|between|(?:less|greater|more) than|at (?:least|most)|m(?:ax|in)imum|[<>]=|[≤≥]|[\[(]-?[\d.]+, ?[\d.]+[\])]"
)
_ABOUT_A_VALUE = re.compile(
    r"must be|should (?:be|have|match)|one of|invalid (?:value|type)|expected (?:an?|type) |too (?:long|many)"
)
_MOST_PLACES = 64

#: Sets of changes, to be tried one after the other.
Options = list[list[Change]]


class Pointing(NamedTuple):
    options: Options
    #: The error is about a setting, a tool or an attachment, so no plainer form of the messages can help.
    is_final: bool = False


class _Place(NamedTuple):
    #: The request's own keys and indices that lead there, and the values on the way. The last value is the place's.
    keys: tuple[str | int, ...]
    values: tuple[Any, ...]

    @property
    def path(self) -> str:
        return ".".join(map(str, self.keys))


def pointed_at(draft: Draft, failure: Failure) -> Pointing:
    said, holders = said_in(failure), draft.codec.fields.holders

    def telling(places: Iterable[_Place | None]) -> list[_Place]:
        return [place for place in places if place and place.path not in holders]

    lines = [telling([_place(draft.data, keys)]) for keys in _located(said, param_of(failure))]
    if not any(lines):
        lines = [telling(_named(draft, line)) for line in said.splitlines()[:_MOST_PLACES]]
    inner = [place for line in lines for place in line if place.keys[0] in holders]
    within = _within(draft, inner[0], said) if inner else Pointing([], is_final=any(lines))
    # An error may list several faults, a line for each. Further names in a line are only its circumstances.
    faults = [within.options, *([_of_note(draft, place)] for place in inner[1:])]
    about_settings = (line for line in lines if not any(place.keys[0] in holders for place in line))
    faults += (next(filter(None, (_of_setting(draft, one, said) for one in line)), []) for line in about_settings)
    options = [[change for fault in faults for option in fault[:1] for change in option]]
    options += [option for fault in faults for option in fault[1:]] + ([] if inner else _of_bare_notes(draft, said))
    return Pointing([option for option in options if option], within.is_final)


def _located(said: str, param: str) -> Iterator[list[str]]:
    """Yield the paths that an error gives in a field meant for one."""
    for path in [param[:300], *(found[1] for found in _LOCATION.finditer(said))][:_MOST_PLACES]:
        if not re.search(r"\w \w", path):
            yield re.findall(r"\w+", path)


def _named(draft: Draft, line: str) -> Iterator[_Place | None]:
    """Yield the places that a line of an error names."""
    for found in _PATH.finditer(line):
        keys, (start, end) = re.findall(r"\w+", found[0]), found.span()
        is_marked = line.endswith((*_QUOTES, ": "), 0, start) or line.startswith(":", end)
        if len(keys) == 1 and _ORDINARY.fullmatch(keys[0].lower()) and (not is_marked or _ABOUT_HISTORY.search(line)):
            continue
        if place := _place(draft.data, keys):
            yield place
        elif len(keys) == 1:  # the end of a longer path, or a setting's usual name
            ends = [path for path in draft.codec.fields.optional if folded(path.rpartition(".")[2]) == folded(keys[0])]
            yield from (_place(draft.data, path.split(".")) for path in _present(draft, keys[0].lower(), ends))


def _present(draft: Draft, name: str, paths: list[str]) -> list[str]:
    levels = draft.codec.setting_paths.get(name, ()) if name in ("effort", "verbosity") else ()
    return [path for path in (*paths, *levels) if get(draft.data, path) is not MISSING][:1]


def _place(data: Any, names: list[str]) -> _Place | None:
    """Follow a path as far as it leads. Validators put the names of types between the keys, so those are skipped."""
    keys: list[str | int] = []
    values = [data]
    for position, name in enumerate(names[:20]):
        node = values[-1]
        if isinstance(node, list) and name.isdecimal() and len(name) < 9 and int(name) < len(node):
            keys.append(int(name))
        elif _is_a_type(names[position : position + 2], node):
            continue
        elif isinstance(node, dict) and (key := _key_like(name, node)):
            keys.append(key)
        elif keys or position == 0:  # a path may begin with a name for the body
            continue
        else:
            return None
        values.append(node[keys[-1]])
    return _Place(tuple(keys), tuple(values[1:])) if keys else None


def _is_a_type(names: list[str], node: Any) -> bool:
    """Whether the first name is a block's type, though the block has such a key too, as in `text.cache_control`."""
    is_both = isinstance(node, dict) and node.get("type") == names[0] and isinstance(node.get(names[0]), str)
    return is_both and len(names) > 1 and names[1] in node


def _key_like(name: str, node: Json) -> str | None:
    return name if name in node else next((key for key in islice(node, 100) if folded(key) == folded(name)), None)


def _of_setting(draft: Draft, place: _Place, said: str) -> Options:
    codec, path, value = draft.codec, place.path, place.values[-1]
    if path in codec.setting_paths.get("thinking_budget", ()):
        return [[Change("thinking_budget")]]
    if type(value) in (int, float) and _ABOUT_A_RANGE.search(said.lower()):
        return []
    if path in (names := codec.fields.limit_names):
        # A server that does not know the newer name may ignore it, and the limit with it.
        return [[Change("field", path)]] if path != names[0] or names[1] in said else []
    if path not in codec.fields.optional and not codec.asks_nothing(path, value) and _is_about(value, said):
        return []  # the server knows this field, so the client may rely on it
    if path in codec.setting_paths.get("user", ()) and value != place.keys[-1] and _quotes(said, value):
        return []  # it is this user who is turned away
    options = []
    for setting in ("effort", "verbosity"):
        if path in codec.setting_paths.get(setting, ()):
            options.append(changes_for("effort", draft, {"field": setting, "levels": said}))
    if not parameters.may_drop(draft.data, codec, path):
        return [option for option in options if option]
    if path in (*codec.fields.caching, *codec.fields.reporting) and _is_about(value, said):
        options.append([Change("field", Setting.of(draft.data, path))])
    else:
        listed = re.search(rf"\b{re.escape(path)}((?:['\"`]?, ['\"`]?\w+)+)", said)
        names = (path, *re.findall(r"\w+", listed[1] if listed else "")[:_MOST_PLACES])
        options.append([Change("field", name) for name in names if parameters.may_drop(draft.data, codec, name)])
    return [option for option in options if option]


def _is_about(value: Any, said: str) -> bool:
    """Whether an error objects to a field's value, and not to the field."""
    return bool(_ABOUT_A_VALUE.search(without_echo(said).lower())) or _quotes(said, value)


def _quotes(said: str, value: Any) -> bool:
    if not isinstance(value, str) or not 0 < len(value) <= len(said):
        return False
    return bool(re.search(rf"(?<![\w.-]){re.escape(value)}(?![.-]*\w)", without_echo(said), re.IGNORECASE))


def _within(draft: Draft, place: _Place, said: str) -> Pointing:
    """Find the changes for a place in the messages or the tools, by the kind of piece that is there."""
    if isinstance(node := place.values[-1], dict):  # the error may name the field apart from the path
        quoted = [key for key in re.findall(rf"[{_QUOTES}](\w+)[{_QUOTES}]", said)[:_MOST_PLACES] if key in node]
        deeper = (_Place((*place.keys, key), (*place.values, node[key])) for key in quoted)
        place = next((one for one in deeper if _of_note(draft, one)), place)
    piece, value = _piece_at(draft, place), place.values[-1]
    if note := _of_note(draft, place):
        return _of_mark(draft, place, note) or Pointing([note])
    mends: tuple[MendName, ...] = ()
    match piece:
        case Piece(item_id=item_id) if item_id and value == item_id:
            mends = ("item_ids",)
        case ToolCall(id=call_id) | ToolResult(call_id=call_id) if value == call_id:
            mends = ("repeated_ids", "pairing", "short_ids")
        case ToolCall():
            mends = ("empty_calls", "call_names") if value == piece.name else ("arguments", "repeated_ids", "pairing")
        case Reasoning():
            mends = ("signatures",)
        case Media():
            return Pointing([changes_for("image_size", draft, {})] if piece.kind == "image" else [], is_final=True)
        case Tool():
            shapes = [changes_for("schema_shape", draft, {}), changes_for("schema_keywords", draft, {})]
            return Pointing([*shapes, [Change("field", Note(str(place.keys[0]), ""))]], is_final=True)
        case Message() if value == piece.role:
            mends = ("developer_role",) if value == "developer" else ("late_system", "no_system") * (value == "system")
        case TextContent() | ToolResult() | Message():
            mends = ("empty_messages", "pairing", "blank_text")
    return Pointing([changes_for(mend, draft, {}) for mend in mends])


def _of_mark(draft: Draft, place: _Place, dropping: list[Change]) -> Pointing | None:
    """Find the changes for a place in a cache mark. Dropping all marks comes last."""
    depth = next((at for at, key in enumerate(place.keys) if key in draft.codec.fields.caching), None)
    if depth is None:
        return None
    if caching.is_malformed(place.values[depth]):
        return Pointing([], is_final=True)
    is_nested = sum(id(value) in draft.pieces for value in place.values) > 2  # a message, a result and a block of it
    return Pointing([[Change("cache_marks", caching.OUTSIDE_RESULTS if is_nested else None)], dropping])


def _piece_at(draft: Draft, place: _Place) -> Piece | None:
    """Find the innermost piece that was read from an object on the way to the place."""
    return next((draft.pieces[id(value)] for value in reversed(place.values) if id(value) in draft.pieces), None)


def _of_note(draft: Draft, place: _Place) -> list[Change]:
    """Give the change that drops the field at a place, if it says nothing to the model."""
    api, holder = draft.codec.fields, str(place.keys[0])
    path = [key for key in place.keys[1:] if isinstance(key, str)]
    while path and path[0] in api.nests and len(path) > 1:
        del path[0]
    if not path or path[0] in api.nullable:
        return []
    if is_foreign := path[0] not in api.notes and place.values[-1] is not None:
        # In a tool, or in what is not understood, even a flag may be a restriction.
        piece = _piece_at(draft, place)
        is_extra = isinstance(piece, Message | ToolCall | ToolResult | TextContent) and path[0] in piece.extra
        if not (is_extra and len(path) == 1 and parameters.is_wordless(place.values[-1])):
            return []
    return [Change("field", Note(holder, ".".join(path[:2]), is_foreign))]


def _of_bare_notes(draft: Draft, said: str) -> Options:
    """Give the changes for the notes that an error names with no path."""
    api, options = draft.codec.fields, []
    for note in api.notes:
        if re.search(rf"\b{note}\b" if "_" in note else rf"[{_QUOTES}.]{note}[{_QUOTES}]", said, re.ASCII):
            options += [[Change("cache_marks")]] * (note in api.caching)
            options.append([Change("field", Note(holder, note)) for holder in api.holders])
    return options
