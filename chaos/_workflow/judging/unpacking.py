"""Unpacks compressed files, archives and SQLite databases, whose bytes can differ for equal contents."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chaos._workflow.judging.blobs import Blob, Store, chunks


class Unpacked(NamedTuple):
    """The contents of a packed file. A compressed file has one member, with an empty name."""

    format: str
    members: dict[str, Blob]
    damage: str | None = None  # the reader's error message, if the file cannot be read


def unpack(blob: Blob, store: Store) -> Unpacked | None:
    """Unpacks one level. Returns None if the first bytes show no known format, whatever the file's name."""
    # Imported late: most runs unpack nothing, and these libraries take a twentieth of a small run's time.
    from chaos._workflow.judging.packed_formats import DAMAGE, FORMATS

    head = blob.head(512)
    for name, (magic, read) in FORMATS.items():
        if re.match(magic, head):
            members: dict[str, Blob] = {}
            try:
                for member, pieces in read(blob):
                    while member in members:  # an archive can be given one name twice
                        member += " (again)"
                    members[member] = store.add(pieces)
            except DAMAGE as error:
                return Unpacked(name, {}, str(error).partition("\n")[0])
            return Unpacked(name, members)
    return None


def joined(blobs: Iterable[Blob], store: Store) -> Blob:
    """All the lines of these files, packed or not, as one text."""

    def leaves(blob: Blob) -> Iterator[Blob]:
        if (unpacked := unpack(blob, store)) and not unpacked.damage:
            for name in sorted(unpacked.members):
                yield from leaves(unpacked.members[name])
        else:
            yield blob

    def pieces(plain: list[Blob]) -> Iterator[bytes]:
        for blob in plain:
            piece = b"\n"
            for piece in chunks(blob.open()):
                yield piece
            yield b"" if piece.endswith(b"\n") else b"\n"

    return store.add(pieces([leaf for blob in blobs for leaf in leaves(blob)]))
