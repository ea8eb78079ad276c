"""Checks an entry under `upstreams`, and makes an endpoint for each of its replicas or keys."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from stat import S_ISREG
from urllib.parse import SplitResult, urlsplit

import msgspec

from streamward.config.document import ConfigError, Key, suggestion
from streamward.config.plan import Endpoint, Headers, is_loopback
from streamward.config.rules import Rules
from streamward.config.secret import Secret, SecretFile, check_key
from streamward.config.settings import Upstream
from streamward.wire.dialects import DIALECTS

_DIALECT_PATHS = tuple(dialect.path for dialect in DIALECTS)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VARIABLE = re.compile(r"\$\{[^}]*}|\$[A-Z][A-Z\d_]+\b")
_SET_BY_THE_PROXY = ("content-length", "content-encoding", "transfer-encoding", "connection", "upgrade", "expect")


@dataclass(frozen=True)
class Surroundings:
    """What a config file refers to: variables, and files beside it."""

    environ: Mapping[str, str]
    folder: Path
    mistake: Callable[[Key, str], ConfigError]

    def variable(self, variable: str, place: Key) -> Secret:
        """Read an environment variable, whose name may be written NAME, $NAME or ${NAME}."""
        variable = variable.strip().removeprefix("$").strip("{}")
        if not re.fullmatch(r"[A-Za-z_]\w{0,63}", variable) or re.search(r"(?=.*[a-z])(?=.*\d).{24}", variable):
            raise self.mistake(place, "takes the name of an environment variable, not the secret itself.")
        value = self.environ.get(variable, "").strip()
        if not value:
            raise self.mistake(place, f"the variable {variable} is not set. Export it, then start again.")
        return Secret(value, variable)

    def secret(self, variable: str, place: Key, is_whole_header: bool = False) -> Secret:
        """Read a key from an environment variable."""
        secret = self.variable(variable, place)
        try:
            check_key(secret.reveal(), is_whole_header)
        except ValueError as error:
            raise self.mistake(place, f"the variable {secret.source} {error}.") from None
        return secret

    def located(self, name: str, place: Key) -> Path:
        """Find a path as a shell would, with `~` and variables filled in, but from the config file's folder."""
        path = Path(_VARIABLE.sub(lambda found: self.variable(found[0], place).reveal(), name.strip()))
        return self.folder / (path.expanduser() if path.parts[:1] == ("~",) else path)

    def file(self, name: str, place: Key) -> Path:
        """Find a file that must exist."""
        path = self.located(name, place)
        try:
            is_file = S_ISREG(path.stat().st_mode)
        except (FileNotFoundError, ValueError):
            is_file = False
        except OSError as error:  # such as a folder on the way that this user may not enter
            raise self.mistake(place, f"{path} cannot be reached ({error.strerror}). Check its folders.") from None
        if not is_file:
            raise self.mistake(place, f"there is no file {path}. A relative path starts at the config file's folder.")
        return path


def members_of(name: str, settings: Upstream, is_first: bool, rules: Rules, around: Surroundings) -> list[Endpoint]:
    """Check one upstream, and return its endpoints. Only a pool has more than one."""
    place = ("upstreams", name)
    known = [provider.name.lower() for provider in rules.providers]
    if settings.provider and settings.provider.strip().lower() not in known:
        raise around.mistake((*place, "provider"), f"no rule knows it. {suggestion(settings.provider, known)}")
    if settings.ca_file:
        ca_file = around.file(settings.ca_file, (*place, "ca_file"))
        settings = msgspec.structs.replace(settings, ca_file=str(ca_file))
    if settings.key_header:
        _check_header_name(settings.key_header, (*place, "key_header"), around)
    urls, keys = _urls(settings, (*place, "url"), around), _keys(settings, place, around)
    if len(urls) > 1 and len(keys) not in (1, len(urls)):
        problem = f"has {len(urls)} URLs and {len(keys)} keys. Give one key for all, or one for each URL, in order."
        raise around.mistake(place, problem)
    headers, header_secrets = _headers(settings, (*place, "headers"), around)
    count = max(len(urls), len(keys))
    names = [f"{name}.{number + 1}" for number in range(count)] if count > 1 else [name]
    return [
        Endpoint(member, url, settings, key, is_first or settings.client_key, name, headers, header_secrets)
        for member, url, key in zip(names, cycle(urls), cycle(keys))
    ]


def _each(value: str | list[str] | None, place: Key) -> list[tuple[str, Key]]:
    if isinstance(value, str):
        return [(value, place)]
    return [(item, (*place, position)) for position, item in enumerate(value or ())]


def _urls(settings: Upstream, place: Key, around: Surroundings) -> list[SplitResult]:
    urls = []
    for text, at in _each(settings.url, place):
        try:
            urls.append(base_url(text))
        except ValueError as error:
            raise around.mistake(at, str(error)) from None
    if not urls:
        raise around.mistake(place, "is empty. Give at least one URL.")
    return urls


def _keys(settings: Upstream, place: Key, around: Surroundings) -> list[Secret | None]:
    is_whole_header = (settings.key_header or "authorization").lower() != "authorization"
    variables = _each(settings.api_key_env, (*place, "api_key_env"))
    keys: list[Secret | None] = [around.secret(name, at, is_whole_header) for name, at in variables]
    for name, at in _each(settings.api_key_file, (*place, "api_key_file")):
        if re.fullmatch(r"[\w-]{32,}", name.strip()) and not os.access(around.located(name, at), os.F_OK):
            raise around.mistake(at, "takes the path of a file, not the secret itself.")
        path = around.file(name, at)
        try:
            keys.append(SecretFile(path, is_whole_header))
        except OSError as error:
            raise around.mistake(at, f"{path} cannot be read ({error.strerror}). Check its owner and mode.") from None
        except ValueError as error:
            raise around.mistake(at, f"{path} {error}.") from None
    return keys or [None]


def _headers(settings: Upstream, place: Key, around: Surroundings) -> tuple[Headers, tuple[str, ...]]:
    """Return an upstream's extra headers with their variables filled in, and the values of those variables."""
    secrets: list[str] = []

    def filled(name: str, written: str) -> str:
        def value_of(variable: re.Match[str]) -> str:
            secrets.append(around.variable(variable[0], at).reveal())
            return secrets[-1]

        _check_header_name(name, at := (*place, name), around)
        if not (value := _VARIABLE.sub(value_of, written)).isprintable():
            raise around.mistake(at, "holds a line break or an invisible character. Type it again, on one line.")
        return value

    return tuple((name, filled(name, value.strip())) for name, value in settings.headers.items()), tuple(secrets)


def _check_header_name(name: str, place: Key, around: Surroundings) -> None:
    if not _HEADER_NAME.fullmatch(name):
        raise around.mistake(place, f"`{name}` is not a header's name. Write it like X-Team, with no space or colon.")
    if name.lower() in _SET_BY_THE_PROXY:
        raise around.mistake(place, f"`{name}` is set by the proxy for each request. Remove it.")


def shown(url: SplitResult) -> str:
    """Write a URL without its query, which may hold a key."""
    return url._replace(query="").geturl()


def base_url(text: str) -> SplitResult:
    """Read a base URL as users type it: with or without a scheme, a final slash or the endpoint's own path."""
    text = text.strip()
    example = "Write it like https://api.openai.com/v1 or localhost:11434/v1."
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
        port, host = url.port, url.hostname
    except ValueError:
        raise ValueError(f"this is not a URL. {example}") from None
    if url.scheme not in ("", "http", "https") or not host or re.search(r"[\s\"'<>{}$]", text):
        raise ValueError(f"this is not an http or https URL. {example}")
    if url.username or url.password:
        raise ValueError("a URL must not hold a password. Use `api_key_env`, or let the client send its own.")
    path = url.path.rstrip("/")
    for ending in _DIALECT_PATHS:
        path = path.removesuffix(ending)
    scheme = url.scheme or ("http" if (port and port != 443) or is_loopback(host) else "https")
    return SplitResult(scheme, url.netloc.lower(), path, url.query, "")
