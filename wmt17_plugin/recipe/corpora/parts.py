"""What is known of the corpus copies in a work folder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wmt17_plugin.recipe.layout import CORPUS, RECIPE_VERSION, RUN_FILE, stored

HELD_OUT = "held-out"  # the role of a test sample from the parallel text. It is only scored
EVALUATION = "evaluation"  # the user's own test sets that are only scored
SCORED_ROLES = ("earlier", HELD_OUT, EVALUATION, "final")
Example = dict[str, Any]  # a dropped `line`'s number, and its `text`


@dataclass
class Part:
    """The lines of a copy that came from one source."""

    name: str
    files: dict[str, str]
    lines: int  # those that were kept
    digests: dict[str, str]  # SHA-256 of the kept text, by language
    dropped: dict[str, int] = field(default_factory=dict)  # by reason, for training text
    later_test_copies: int = 0  # kept, as their test sets came after training began
    examples: dict[str, list[Example]] = field(default_factory=dict)  # by reason
    overlap: int = 0  # of a test set that came so late: its lines that are in the training text
    overlap_if_specialised: int = 0  # or else among the references that specialisation learns

    @property
    def lines_read(self) -> int:
        return self.lines + sum(self.dropped.values())

    def describe_files(self) -> str:
        return " and ".join(dict.fromkeys(self.files.values()))

    def describe_dropped(self) -> str:
        return ", ".join(f"{why.replace('_', ' ')}: {n:,}" for why, n in self.dropped.items() if n)


class Corpora(dict[str, list[Part]]):
    """By role: parallel, valid, the scored ones, in-domain-LANG, mono-LANG, synthetic-SRC-TGT."""

    @classmethod
    def from_json(cls, roles: Mapping[str, list[dict[str, Any]]]) -> "Corpora":
        return cls({role: [Part(**part) for part in parts] for role, parts in roles.items()})

    @property
    def scored_roles(self) -> list[str]:
        return [role for role in SCORED_ROLES if role in self]

    @property
    def binarised_roles(self) -> list[str]:
        """Specialisation needs their data-bins. Adding an evaluation set must not repeat that."""
        return [role for role in self.scored_roles if role != EVALUATION]

    @property
    def test_roles(self) -> list[str]:
        """The paper's T, which guides selection and specialisation."""
        return [role for role in self.scored_roles if role not in (HELD_OUT, EVALUATION)]

    def lines(self, *roles: str) -> int:
        return sum(part.lines for role in roles for part in self.get(role, ()))

    def digests(self, roles: Iterable[str], languages: Iterable[str]) -> dict[str, list[str]]:
        """The digests of the parts of each copy that exists among these, by the copy's path."""
        return {
            f"{CORPUS}/{role}.{lang}": [part.digests[lang] for part in self[role]]
            for role in roles
            for lang in languages
            if role in self and lang in self[role][0].digests
        }


def last_corpora(work: Path) -> Corpora:
    """Those with which the folder's last run was planned, if it has had one."""
    return Corpora.from_json(stored(work / RUN_FILE, RECIPE_VERSION).get("corpora", {}))
