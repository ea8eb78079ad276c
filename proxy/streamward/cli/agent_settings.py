"""Reads what a command says of its own providers: in its arguments, its variables and an agent's settings files.

What is found only tells which hosts to guard, what to warn of, and which variable must be left unset. No request is
ever sent to a URL because it was found here. So a search for likely keys will do, in place of a parser for each format.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from urllib.parse import SplitResult

from streamward.cli.agent_names import agent_running, agents_mentioned
from streamward.config.agents import Agent
from streamward.config.upstreams import base_url

_ARGUMENTS, _VARIABLES = "the command line", "the environment"
# BASE_URL or GITHUB_BASE_URL is as likely to be a web application's, so any program's key must name a model's vendor.
_VENDOR = r"[a-z0-9_-]*(openai|anthropic|claude|gemini|deepseek|ollama|llm)[a-z0-9_-]*"
_ANY_PROGRAMS_KEY = re.compile(
    rf"(?i:{_VENDOR}(base[_-]?url|api[_-]?base))|AZURE_(OPENAI_ENDPOINT|API_BASE)|OLLAMA_HOST"
    r"|base_url|base(URL|Url)|api_base"
)
_SETTING = re.compile(
    r"""(?<![\w-])([\w-]{1,80})\\?["']?[ \t]*[:= ][ \t]*\\?["']?(https?://[^\s"',\\]+|(?<=_HOST=)[\w.-]+:\d+)"""
)
_COMMENT = re.compile(r"^[ \t]*(?:#|//).*", re.MULTILINE)
_LONGEST_FILE = 1 << 18


@dataclass(frozen=True, slots=True)
class OwnUrl:
    """A base URL that the command may use, whatever `run` does."""

    url: SplitResult
    key: str
    source: str


class CommandSettings:
    """The texts that configure a command. Of a known agent, only the files and keys that it reads itself count."""

    def __init__(
        self, command: Sequence[str], environ: Mapping[str, str], folder: Path, agents: Sequence[Agent], wide: bool
    ) -> None:
        """With `wide`, the settings that any program might have count too."""
        agent = agent_running(command, agents)
        self._agents = [agent] if agent else agents_mentioned(command, agents)
        self._command, self._is_any_program = command, wide or not agent or agent.ignores_proxy
        self._variables = {name: value for name, value in environ.items() if value}
        self._files: dict[str, str] = {}
        for file in self._settings_files(environ, folder):
            with suppress(OSError):
                if file.is_file():  # a secrets manager may make .env a pipe, which can be read only once
                    with file.open(errors="replace") as opened:
                        self._files[str(file)] = _COMMENT.sub("", opened.read(_LONGEST_FILE))

    def urls(self) -> list[OwnUrl]:
        """Returns every base URL that is named."""
        variables = "\n".join(f"{name}={value}" for name, value in self._variables.items() if ":" in value)
        found = []
        for source, text in ({_ARGUMENTS: " ".join(self._command), _VARIABLES: variables} | self._files).items():
            for key, url in _SETTING.findall(text):
                with suppress(ValueError):
                    if self.reads(key):
                        found.append(OwnUrl(base_url(url), key, source))
        return found

    def reads(self, key: str) -> bool:
        """Whether the command may take a base URL from this variable, option or setting."""
        is_agents = any(fnmatchcase(key, pattern) for agent in self._agents for pattern in agent.url_keys)
        return is_agents or (self._is_any_program and bool(_ANY_PROGRAMS_KEY.fullmatch(key)))

    def mention(self, words: Sequence[str]) -> bool:
        """Whether any of these words is in the arguments, the settings or the name of a variable."""
        text = "\n".join([*self._command, *self._variables, *self._files.values()]).lower()
        return any(word.lower() in text for word in words)

    def where_set(self, key: str, in_environment: bool) -> str | None:
        """Returns the place that gives this option, variable or setting a value."""
        if key.startswith("-"):
            return _ARGUMENTS if any(word.partition("=")[0] == key for word in self._command) else None
        if in_environment and key in self._variables:
            return _VARIABLES
        setting = re.compile(rf"""(?<![\w-]){re.escape(key)}["']?[ \t]*[:=][ \t]*["']?[^\s"',]""")
        return next((file for file, text in self._files.items() if setting.search(text)), None)

    def _settings_files(self, environ: Mapping[str, str], folder: Path) -> Iterator[Path]:
        names = [name for agent in self._agents for name in agent.files]
        for name in [*([".env"] if self._is_any_program else []), *names]:
            with suppress(KeyError, ValueError, IndexError, OSError):
                path = Path(re.sub("^~", "{HOME}", name).format_map(environ))
                for place in [path] if path.is_absolute() else (above / path for above in (folder, *folder.parents)):
                    yield from sorted(place.parent.glob(place.name)) if "*" in place.name else [place]
        words = [part for word in self._command for part in (word.split("=", 1) if word.startswith("-") else [word])]
        options = {option for agent in self._agents for option in agent.file_options}
        yield from (folder / value for option, value in pairwise(words) if option in options)
