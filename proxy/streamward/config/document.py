"""Reads a YAML file as people save it, and says of any mistake where it is and how to mend it."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.resources.abc import Traversable
from typing import Any
from unicodedata import normalize

import msgspec
import yaml
from msgspec import inspect as shapes

#: The keys and list positions that lead to a value.
Key = tuple[str | int, ...]

_MERGE = "tag:yaml.org,2002:merge"
_NULL = "tag:yaml.org,2002:null"
_SWITCH = dict.fromkeys(("on", "yes", "true", "enabled", "1"), True)
_SWITCH |= dict.fromkeys(("off", "no", "false", "disabled", "0"), False)
_NOTHING = ("none", "null", "nil", "")
_JSON_SCALARS = (":int", ":float", ":bool", ":null")
_NO_BREAK_SPACE = "\u00a0"
_MAX_DEPTH = 40
_MAX_BYTES = 1 << 20
_MAX_VALUES = 100_000  # aliases can make a small file endless


class ConfigError(Exception):
    """A mistake that the user can mend. Its text is the whole report."""


def switch_in(text: str) -> bool | None:
    """Whether a value that may also be a name says on or off. None means that it is a name."""
    word = normalize("NFKC", text).strip().strip("\"'").lower()  # a file of variables passes its quotes on
    return False if word in _NOTHING else _SWITCH.get(word)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a misspelt one, or else all of them."""
    names = list(known)
    close = get_close_matches(normalize("NFKC", word).lower(), names, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(names)}." if names else "Add it."


class Document:
    """One file, checked against a shape. `data` holds only the keys that it gives, in their proper spelling."""

    def __init__(self, file: Traversable, shape: type) -> None:
        self.name = str(file)
        self._lines: dict[Key, int] = {}
        self._values = 0
        self._constructor = yaml.constructor.SafeConstructor()
        try:
            with file.open("rb") as stream:
                content = stream.read(_MAX_BYTES + 1)
            if len(content) > _MAX_BYTES:
                raise ConfigError(f"{self.name}: larger than 1 MB, which no config or rule file is. Check the path.")
            roots = [root for root in yaml.compose_all(content, yaml.CSafeLoader) if root.tag != _NULL]
            if len(roots) > 1:
                where = f"{self.name}, line {roots[1].start_mark.line + 1}"
                raise ConfigError(f"{where}: a second YAML document starts here. Remove the `---` before it.")
            self.data: dict[str, Any] = self._value(roots[0], shapes.type_info(shape), ()) if roots else {}
        except OSError as error:
            raise ConfigError(f"{self.name}: cannot be read ({error.strerror}). Check the path.") from None
        except yaml.YAMLError as error:
            raise ConfigError(self._syntax_report(error, content)) from None

    def mistake(self, key: Key, problem: str) -> ConfigError:
        """The error for a problem with the value at `key`, which names the file and the line."""
        line = next((self._lines[key[:n]] for n in range(len(key), -1, -1) if key[:n] in self._lines), 1)
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in key).lstrip(".")
        return ConfigError(f"{self.name}, line {line}: {name + ': ' if name else ''}{problem}")

    def _syntax_report(self, error: yaml.YAMLError, content: bytes) -> str:
        if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
            return f"{self.name}: not readable as text ({str(error).splitlines()[0]}). Save it as UTF-8."
        number = error.problem_mark.line
        line = b"".join(content.splitlines()[number : number + 1])
        if b"\t" in line:
            fix = "Indent with spaces, not tabs."
        elif line.lstrip().startswith(b"```"):
            fix = "Remove the ``` lines, which came with a copy from Markdown."
        elif _NO_BREAK_SPACE.encode() in content:
            at = content.count(b"\n", 0, content.index(_NO_BREAK_SPACE.encode())) + 1
            fix = f"Line {at} has a no-break space, as text copied from a web page does. Type a plain one."
        elif re.search(rb"[:\[,-]\s*\*", line):
            fix = 'Put a pattern that starts with * in quotes: "*".'
        else:
            fix = "Check the indentation, brackets and quotes here and on the line before."
        return f"{self.name}, line {number + 1}: not valid YAML ({error.problem}). {fix}"

    def _value(self, node: yaml.Node, shape: shapes.Type, key: Key) -> Any:
        self._lines.setdefault(key, node.start_mark.line + 1)
        self._values += 1
        if self._values > _MAX_VALUES:
            raise self.mistake(key[:1], "the file's aliases repeat too much. Write the values out.")
        if isinstance(shape, shapes.Metadata):
            shape = shape.type
        if isinstance(shape, shapes.UnionType):
            shape = _form_of(node, shape)
        if isinstance(shape, shapes.AnyType):
            return self._json(node, shape, key)
        if isinstance(shape, shapes.StructType):
            return self._section(node, shape, key)
        if isinstance(shape, shapes.DictType):
            entries = self._entries(node, key)
            return {name: self._value(value, shape.value_type, (*key, name)) for name, value in entries.items()}
        if isinstance(shape, shapes.ListType):
            items = node.value if isinstance(node, yaml.SequenceNode) else [node]
            items = [item for item in items if item.tag != _NULL]
            return [self._value(item, shape.item_type, (*key, at)) for at, item in enumerate(items)]
        if not isinstance(node, yaml.ScalarNode):
            raise self.mistake(key, "takes one value, not a list or a section. Put text with [ or { in quotes.")
        if not node.style and re.fullmatch("[“‘].*[”’]", node.value):
            raise self.mistake(key, 'has curly quotes, which YAML takes as part of the text. Use straight ones: ".')
        return self._scalar(node.value, shape, key)

    def _json(self, node: yaml.Node, shape: shapes.AnyType, key: Key) -> Any:
        """Read a value of any shape as JSON would have it, so that what YAML takes for a date stays text."""
        if len(key) > _MAX_DEPTH:
            raise self.mistake(key[:4], "is nested too deeply, or holds itself through an alias.")
        if isinstance(node, yaml.MappingNode):
            return {name: self._value(value, shape, (*key, name)) for name, value in self._entries(node, key).items()}
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, shape, (*key, at)) for at, item in enumerate(node.value)]
        try:
            return self._constructor.construct_object(node) if node.tag.endswith(_JSON_SCALARS) else node.value
        except (ValueError, LookupError):
            raise self.mistake(key, "is not the number or switch that YAML takes it for. Put it in quotes.") from None

    def _entries(self, node: yaml.Node, key: Key) -> dict[str, yaml.Node]:
        if not isinstance(node, yaml.MappingNode):
            raise self.mistake(key, "expected `key: value` pairs here, with a space after each colon.")
        seen = set()
        for name, _ in node.value:
            self._lines[*key, str(name.value).strip()] = name.start_mark.line + 1
            if name.tag != _MERGE and str(name.value) in seen:
                raise self.mistake((*key, name.value), "is given twice. Merge the two.")
            seen.add(str(name.value))
        if any(name.tag == _MERGE for name, _ in node.value):
            node = yaml.MappingNode(node.tag, list(node.value), node.start_mark, node.end_mark)
            self._constructor.flatten_mapping(node)
        return {str(name.value).strip(): value for name, value in node.value}

    def _section(self, node: yaml.Node, shape: shapes.StructType, key: Key) -> dict[str, Any]:
        fields = {field.encode_name: field for field in shape.fields}
        section = {}
        for written, value in self._entries(node, key).items():
            name = re.sub(r"[-\s]+", "_", written.lower())
            if name not in fields:
                raise self.mistake((*key, written), f"unknown key. {_key_hint(name, shape)}")
            if name in section:
                raise self.mistake((*key, written), "is given twice. Merge the two.")
            if not _is_unset(value, fields[name].type):
                section[name] = self._value(value, fields[name].type, (*key, name))
        for name, field in fields.items():
            if field.required and name not in section:
                raise self.mistake(key, f"`{name}` is missing. Add it.")
        try:
            msgspec.convert(section, shape.cls)
        except msgspec.ValidationError as error:
            problem, _, where = str(error).partition(" - at `$.")
            raise self.mistake((*key, where.rstrip("`")) if where else key, f"{_plain(problem)}.") from None
        return section

    def _scalar(self, text: str, shape: shapes.Type, key: Key) -> Any:
        word = text.strip().lower()
        if isinstance(shape, shapes.StrType):
            return text
        if isinstance(shape, shapes.BoolType):
            if word not in _SWITCH:
                raise self.mistake(key, f"`{text}` is neither on nor off. Write `true` or `false`.")
            return _SWITCH[word]
        if isinstance(shape, shapes.LiteralType | shapes.EnumType):
            known = [str(value) for value in (shape.values if isinstance(shape, shapes.LiteralType) else shape.cls)]
            word = ("on" if _SWITCH[word] else "off") if word in _SWITCH else re.sub(r"[-\s]+", "_", word)
            if word not in known:
                raise self.mistake(key, f"`{text}` is not allowed. {suggestion(word, known)}")
            return word
        try:
            return _whole(word) if isinstance(shape, shapes.IntType) else float(word)
        except ValueError:
            wanted = "a whole number, such as 3" if isinstance(shape, shapes.IntType) else "a number, such as 2.5"
            units = "times are in seconds, sizes in megabytes, and shares from 0 to 1"
            raise self.mistake(key, f"`{text}` is not {wanted}. Write no unit: {units}.") from None


def _whole(word: str) -> int:
    """Read a whole number, which may be written as `1e6` or `3.0`."""
    return int(word) if word.isdecimal() or not float(word).is_integer() else int(float(word))


def _is_unset(node: yaml.Node, shape: shapes.Type) -> bool:
    """Whether a value is left empty, or is a word such as `off` in a setting that is marked `OrOff`."""
    may_be_off = isinstance(shape, shapes.Metadata) and isinstance(node, yaml.ScalarNode)
    return node.tag == _NULL or (may_be_off and switch_in(node.value) is False and not node.value.isdigit())


def _form_of(node: yaml.Node, union: shapes.UnionType) -> shapes.Type:
    """Choose, among the forms that a value may take, the one in which it is written."""
    wanted: type = shapes.StructType if isinstance(node, yaml.MappingNode) else shapes.ListType
    if isinstance(node, yaml.ScalarNode):
        wanted = shapes.FloatType if re.match(r"\s*[-+.\d]", node.value) else shapes.LiteralType
    forms = [form for form in union.types if not isinstance(form, shapes.NoneType)]
    return next((form for form in forms if isinstance(form, wanted)), forms[0])


def _key_hint(name: str, shape: shapes.StructType) -> str:
    if name in ("api_key", "key", "token"):
        return "Secrets do not go in the file: name the variable that holds it, with `api_key_env` or `token_env`."
    names = [field.encode_name for field in shape.fields]
    if f"{name}s" not in names:  # `timeout` more likely means `timeouts` than `probe.timeout`
        for field in shape.fields:
            section = field.type.type if isinstance(field.type, shapes.Metadata) else field.type
            if isinstance(section, shapes.StructType) and name in (inner.name for inner in section.fields):
                return f"It belongs under `{field.name}:`; indent it there."
    return suggestion(name, names)


def _plain(problem: str) -> str:
    problem = problem.replace("Expected `str` of length >= 1", "is empty; give a value or remove the key")
    return re.sub(r"Expected `(int|float)`", "must be a number", problem)
