"""The annotations that declare a setting. A bare string among them is its help."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple

lazy import pydantic


class Before:
    """Applies a function to the value as it was given. It raises ValueError to refuse it."""

    _validator = "BeforeValidator"

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        validator = getattr(pydantic, self._validator)(self._function)
        return validator.__get_pydantic_core_schema__(source, handler)


class After(Before):
    """Applies a function to the value once it has its type."""

    _validator = "AfterValidator"


class Secret:
    """A value that is never shown. It has no flag, because any user of a machine can read a command line."""

    def __init__(self, text: str) -> None:
        self._text = text

    def get_secret_value(self) -> str:
        return self._text

    def __bool__(self) -> bool:
        return bool(self._text)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: Any) -> Any:
        return After(cls).__get_pydantic_core_schema__(str, handler)


class Option(NamedTuple):
    name: str
    purpose: str
    default: object
    secret: bool


def options_of(*groups: type) -> Iterator[Option]:
    for group in groups:
        for name, annotation in group.__annotations__.items():
            secret = annotation.__origin__ == Secret | None
            yield Option(name, annotation.__metadata__[-1], getattr(group, name), secret)


def from_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return [str(item) if type(item) is int else item for item in json.loads(value)]
    return [item.strip() for item in value.split(",") if item.strip()]


def _topic_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name):
        raise ValueError("should be at most 200 letters, digits, dots, hyphens and underscores")
    return name


TextList = Annotated[list[str], Before(_listed)]
TopicName = Annotated[str, After(_topic_name)]
