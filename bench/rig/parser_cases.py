"""What another project's test expects of a model's text."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class ExpectedCall:
    name: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    #: The test gives all the arguments, and not just some of them.
    is_complete: bool = False


@dataclass
class ParserCase:
    #: The model or family that the test is about.
    model: str
    place: str
    text: str
    calls: list[ExpectedCall]
    #: The schema of each tool, where the test's own could be read.
    schemas: dict[str, Any] = field(default_factory=dict)
