"""The two ways in which Slurm's commands lay out a table, each from a table of fields.

squeue, sinfo and sprio take `-o "%.18i %T"` or `-O jobid:18,state`. sacct and its relatives take
`-o jobid%18,state`, and draw a rule under the headings.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from chaos._schedulers.call import WIDEST, About, Call, Cell, Failed, Part, Reply, lines, whole_number
from chaos._schedulers.options import Options
from chaos._schedulers.slurm import notation, times


class Field(NamedTuple):
    """A value that a command can show in a column. `name` selects it in -O, and `letter` in -o."""

    name: str
    heading: str
    get: Callable[[Any], object]
    letter: str = ""


def fields(table: Mapping[str, Callable[[Any], object] | str]) -> list[Field]:
    """Builds fields from a table whose keys have the form `Name HEADING [letter]`.

    Each value is a function of a row, or else a string that is shown for every row.
    """
    return [
        Field(name, heading, (lambda row, same=get: same) if isinstance(get, str) else get, *letter)  # type: ignore[misc]
        for (name, heading, *letter), get in ((key.split(), get) for key, get in table.items())
    ]


class Column(NamedTuple):
    """A field as one command shows it. `width` is as for `Cell`."""

    field: Field
    width: int
    suffix: str = ""


class Layout(NamedTuple):
    """The columns of squeue, sinfo or sprio."""

    prefix: str
    columns: list[Column]
    complaints: str  # warnings for stderr about unknown fields, which do not stop the real commands

    @staticmethod
    def of(call: Call, options: Options, known: Sequence[Field], default: str, every: str = "") -> "Layout":
        """The layout that the options ask for. `every` is what `%all` stands for."""
        if "format" in options and "Format" in options:
            raise Failed(f"{call.name}: error: -O (--Format) is incompatible with -o (--format)")
        variables = {"format": f"{call.name.upper()}_FORMAT", "Format": f"{call.name.upper()}_FORMAT2"}
        asked = options if {"format", "Format", "long"} & set(options) else {
            option: call.env[variable] for option, variable in variables.items() if variable in call.env
        }  # fmt: skip
        if "Format" in asked and "format" not in asked:
            return _by_names(call, asked["Format"], known)
        text = asked.get("format", default)
        return _by_letters(call, every if text == "%all" else text, known)

    def shows(self, *names: str) -> bool:
        return any(column.field.name in names for column in self.columns)

    def table(self, call: Call, options: Options, rows: Iterable[Any], *, is_dated: bool = True) -> Reply:
        """Lays out the rows. With `is_dated`, a long listing begins with the date."""
        parts: list[Part] = []
        if "noheader" not in options:
            parts += [times.date_line(call), "\n"] * (is_dated and "long" in options)
            parts += [f"CLUSTER: {call.queue.config.name}\n"] * ("clusters" in options)
            headings = (f"{Cell('', one.field.heading, one.width, '')}{one.suffix}" for one in self.columns)
            parts.append(f"{self.prefix}{''.join(headings)}\n")
        # Drop these suffixes, so that a fault on "state" matches both the long and the short form.
        names = [re.sub("Compact$|Long$", "", one.field.name) for one in self.columns]
        for row in rows:
            parts += (About(getattr(row, "jobs", ())), self.prefix)
            for name, (field, width, suffix) in zip(names, self.columns, strict=True):
                parts += (Cell(name, str(field.get(row)), width, ""), suffix)
            parts.append("\n")
        return Reply(parts, error=self.complaints)


def _by_names(call: Call, text: str, known: Sequence[Field]) -> Layout:
    """Parses -O: entries of `name[:[.]width[suffix]]`. A dot aligns to the right; the usual width is 20."""
    by_name, layout = {field.name.lower(): field for field in known}, Layout("", [], "")
    for piece in filter(None, text.split(",")):
        name, colon, rest = piece.partition(":")
        found = re.match(r"(\.?)([0-9]{0,9})", rest if colon else "20")
        assert found
        if field := by_name.get(name.lower()):
            width = int(found[2] or 0) * (1 if found[1] else -1)
            layout.columns.append(Column(field, width, rest[found.end() :]))
        else:
            layout = layout._replace(complaints=layout.complaints + _complaint(call, name))
    return layout


def _by_letters(call: Call, text: str, known: Sequence[Field]) -> Layout:
    """Parses -o: entries of `%[.][width]letter[suffix]`. A dot aligns to the right."""
    by_letter = {field.letter: field for field in known if field.letter}
    prefix, *pieces = text.split("%")
    layout = Layout(prefix, [], "")
    for piece in filter(None, pieces):
        found = re.fullmatch(r"(?s)(\.?)([0-9]{0,9})(.?)(.*)", piece)
        assert found
        if field := by_letter.get(found[3]):
            layout.columns.append(Column(field, int(found[2] or 0) * (1 if found[1] else -1), found[4]))
        else:
            layout.columns.append(Column(Field("", "", lambda row: ""), 0, f"%{piece}"))
            layout = layout._replace(complaints=layout.complaints + _complaint(call, found[3]))
    return layout


def _complaint(call: Call, name: str) -> str:
    if call.name == "sinfo" and len(name) == 1:
        return f"Invalid node format specification: {name}\n"
    return f"{call.name}: error: Invalid job format specification: {name}\n"


def sort_rows(
    rows: list[Any], order: str, keys: Mapping[str, Callable[[Any], Any]], known: Sequence[Field]
) -> None:
    """Sorts by an order such as `P,-t`. A field that `keys` lacks is compared as it is shown."""
    for entry in reversed(order.split(",")) if len(rows) > 1 else ():
        typed = entry.lstrip("+-#")
        field = next((one for one in known if typed == one.letter or typed.lower() == one.name.lower()), None)
        if field and typed:
            rows.sort(key=keys.get(field.letter, field.get), reverse=entry.startswith("-"))


def widths(spec: str) -> dict[str, int]:
    """Parses default column widths from words such as `JobID:-12`.

    A negative width aligns to the left. An underscore in a name stands for a space.
    """
    return {name.replace("_", " "): int(width) for name, width in (word.split(":") for word in spec.split())}


def chosen_columns(texts: Iterable[str], known: Mapping[str, int]) -> list[tuple[str, int]]:
    """Parses `name%width` entries, where a name may be abbreviated. Raises ValueError for a bad one."""
    columns = []
    for text in texts:
        typed, percent, size = text.partition("%")
        names = [name for name in known if typed and name.lower().startswith(typed.lower())]
        if not names:
            raise ValueError(typed)
        name = next((name for name in names if len(name) == len(typed)), names[0])
        width = min(whole_number(size.removeprefix("-")) or 0, WIDEST)
        columns.append((name, known[name] if not percent else -width if size.startswith("-") else width))
    return columns


def ruled_table(
    options: Options,
    columns: Sequence[tuple[str, int]],
    rows: Iterable[tuple[About, Sequence[object]]],
    headings: Mapping[str, str] | None = None,
) -> Reply:
    """A table with a rule under its headings, as sacct prints. `headings` override the fields' names."""
    between, end = " ", " \n"
    titles = [(headings or {}).get(name, name) for name, _ in columns]
    top: list[list[Part]] = [
        [str(Cell("", title, width, "")) for title, (_, width) in zip(titles, columns, strict=True)],
        ["-" * abs(width) for _, width in columns],
    ]
    if "parsable" in options or "parsable2" in options:
        between = options.get("delimiter", "|")
        last = [name for name, _ in options.given if name.startswith("parsable")][-1]
        end = "\n" if last == "parsable2" else f"{between}\n"
        columns, top = [(name, 0) for name, _ in columns], [list(titles)]
    body: list[list[Part]] = [
        [
            about,
            *(
                Cell(name, str(value), width, "+")
                for (name, width), value in zip(columns, values, strict=True)
            ),
        ]
        for about, values in rows
    ]
    return Reply(lines([*([] if "noheader" in options else top), *body], between, end))


def field_list(names: Iterable[str]) -> Reply:
    """What `--helpformat` prints."""
    cells = [f"{name:<19}" for name in names]
    return Reply(lines((cells[start : start + 4] for start in range(0, len(cells), 4)), " "))


def help_on(options: Options, known: Sequence[Field]) -> Reply | None:
    """The list of states, letters or fields, if an option asks for one."""
    if "helpstate" in options:
        return field_list(notation.STATES)
    if "helpformat" in options:
        cells = [f"%{field.letter:<4}" for field in known if field.letter]
        return Reply(lines((cells[start : start + 8] for start in range(0, len(cells), 8)), " "))
    return field_list(field.name for field in known) if "helpFormat" in options else None
