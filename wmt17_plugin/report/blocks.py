"""A page's parts. All their text is plain: each format escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Note:
    """Small print."""

    text: str


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    folded_as: str = ""  # if given, the HTML shows only this title until it is clicked


@dataclass(frozen=True)
class Picture:
    name: str  # of its file
    description: str
    svg: bytes


@dataclass(frozen=True)
class Listing:
    title: str
    text: str


Block = str | Heading | Note | Table | Picture | Listing


def figure(value: float | None, style: str = ".2f") -> str:
    return "" if value is None else format(value, style)
