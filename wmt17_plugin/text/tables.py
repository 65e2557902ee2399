"""The lines of a text model's files, and fairseq's dictionaries among them."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines


def lines_in(content: bytes) -> list[str]:
    return content.decode().replace("\r\n", "\n").split("\n")[:-1]


def as_content(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def counts_in(content: bytes) -> dict[str, int]:
    return {entry: int(count) for entry, count in (row.split(" ") for row in lines_in(content))}


def counts_as_content(counts: Mapping[str, int]) -> bytes:
    return as_content(f"{entry} {count}" for entry, count in counts.items())


def dictionary_entries(path: Path) -> Iterator[tuple[str, int]]:
    """Each piece of a fairseq dictionary, with its count."""
    if not path.is_file():
        raise UserError(f"There is no dictionary {path}. Check the folder and the language.")
    for number, line in enumerate(read_lines(path, encoding_option=None), 1):
        piece, _, count = line.rstrip().removesuffix(" #fairseq:overwrite").rpartition(" ")
        if not (piece and count.lstrip("-").isdecimal()):
            raise UserError(
                f"{path}, line {number}: not a piece and its count. Give the dictionary as "
                "fairseq-preprocess wrote it."
            )
        yield piece, int(count)
