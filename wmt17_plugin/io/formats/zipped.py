"""A zip archive with a file for each language, as OPUS has them, or with just one file."""

import zipfile
from dataclasses import replace
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import TextFile
from wmt17_plugin.io.formats.labels import label_of
from wmt17_plugin.io.formats.side import Side

_MEMBERS_NAMED = 8


def member_for(file: TextFile, side: Side) -> TextFile:
    """The file whose last suffix is the language, as in `Books.de-en.de`."""
    if not (file.path and file.can_be_read_again):
        raise UserError(f"{file.name} is a zip archive, which cannot be piped. Give its path.")
    try:
        with zipfile.ZipFile(file.path) as archive:
            members = [each for each in archive.infolist() if _is_a_users_file(each)]
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise UserError(f"{file.name} is not a whole zip archive. Get a whole copy.") from None
    if any(member.flag_bits & 1 for member in members):
        raise UserError(f"{file.name} has a password. Unpack it.")
    names = [member.filename for member in members]
    languages = [label_of(Path(name.removesuffix(".txt")).suffix[1:], side).lang for name in names]
    places = side.closest(languages)[: None if side.lang else 1]
    if len(names) == 1 and not any(languages):
        places = [0]
    if len(places) != 1:
        raise UserError(
            f"{file.name} holds {', '.join(names[:_MEMBERS_NAMED]) or 'nothing'}, and "
            f"{len(places)} of them end in .{side.lang or 'LANG'}. Unpack it, and name the file."
        )
    return replace(file, member=names[places[0]])


def _is_a_users_file(member: zipfile.ZipInfo) -> bool:
    """macOS adds a hidden file beside each of the user's."""
    return not member.is_dir() and not Path(member.filename).name.startswith(".")
