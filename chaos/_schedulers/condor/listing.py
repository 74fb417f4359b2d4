"""Filters ClassAds by -constraint and formats them, for both condor_q and condor_status."""

import json
import re
from collections.abc import Iterable

from chaos._schedulers.call import Call, Cell, Failed, Part, Reply, lines, whole_number
from chaos._schedulers.condor import classad
from chaos._schedulers.condor.classad import Ad, Expression, Value
from chaos._schedulers.queue import Queue
from chaos._units import SECOND_NS

# The options that the two commands share, in the notation of `condor_options`.
OPTIONS = "AF* AUTOformat* CONstraint= Format== Long JSON ATtributes= LIMit= Pool= DEbug Wide "
Options = list[tuple[str, list[str]]]
_CONVERSION = re.compile(r"%(-?)([0-9]{0,3})(\.[0-9]{1,2})?l{0,2}([dfgisvV])")


def seconds(queue: Queue, time_ns: int) -> int:
    """Converts a time on the run's clock to Unix time."""
    return queue.config.epoch_s + time_ns // SECOND_NS


def span(total_s: int) -> str:
    return f"{total_s // 86_400}+{total_s // 3600 % 24:02}:{total_s // 60 % 60:02}:{total_s % 60:02}"


def expression(text: str) -> Expression:
    try:
        return classad.parse(text)
    except ValueError:
        raise Failed(f"Error: Parse error of: {text}") from None


def scope(call: Call, ad: Ad) -> Ad:
    """The attributes that an expression can refer to: the ad's, in lower case, and the current time."""
    return {"currenttime": seconds(call.queue, call.queue.now_ns), **classad.lowered(ad)}


def satisfies(call: Call, options: Options, ad: Ad) -> bool:
    tests = [expression(values[0]) for name, values in options if name == "constraint"]
    return all(classad.truth(test(scope(call, ad))) is True for test in tests)


def select(call: Call, options: Options, ads: Iterable[Ad]) -> list[Ad]:
    satisfies(call, options, {})  # a bad constraint is an error even when there is nothing to test
    chosen = [ad for ad in ads if satisfies(call, options, ad)]
    return chosen[: whole_number(dict(options).get("limit", [""])[0])]


def custom(call: Call, options: Options, ads: list[Ad]) -> Reply | None:
    """The output in the format that an option asks for, or None if no option does.

    The formats are those of -autoformat, -format, -json and -long.
    """
    given = dict(options)
    if columns := [values for name, values in options if name in ("af", "autoformat")]:
        flags = "".join(values[0] for values in columns)
        return _autoformat(call, flags, [text for values in columns for text in values[1:]], ads)
    if formats := [
        (values[0], values[1], expression(values[1])) for name, values in options if name == "format"
    ]:
        return Reply(
            [
                part
                for ad in ads
                for form, name, get in formats
                for part in _printf(form, name, get(scope(call, ad)))
            ]
        )
    if "json" not in given and "long" not in given:
        return None
    if "attributes" in given:
        wanted = re.split("[ ,]+", given["attributes"][0].lower())
        ads = [{name: value for name, value in ad.items() if name.lower() in wanted} for ad in ads]
    return Reply(_json(ads) if "json" in given else [part for ad in ads for part in (*long_form(ad), "\n")])


def long_form(ad: Ad) -> list[Part]:
    return lines(
        [f"{name} = ", Cell(name, classad.show(ad[name], quoted=True))] for name in sorted(ad, key=str.lower)
    )


def _json(ads: list[Ad]) -> list[Part]:
    parts: list[Part] = []
    for ad in ads:
        parts.append(",\n{" if parts else "[\n{")
        for position, (name, value) in enumerate(ad.items()):
            parts += (
                "," * bool(position) + f"\n  {json.dumps(name)}: ",
                Cell(name, json.dumps(value, default=lambda _: None)),
            )
        parts.append("\n}\n")
    return [*parts, "]\n"] if parts else []


def _autoformat(call: Call, flags: str, texts: list[str], ads: list[Ad]) -> Reply:
    # The flags are j: the job's id first, l: labels, h: headings, V and r: quoted values, a comma: commas
    # between the values, t: tabs, n: a line for each value, and g: an empty line before each ad.
    if strange := set(flags) - set("jlhVr,tng"):
        raise call.not_simulated("-autoformat flag", min(strange))
    expressions = [expression(text) for text in texts]
    rows: list[list[Cell]] = []
    for ad in (scope(call, ad) for ad in ads):
        values = [classad.show(get(ad), quoted=bool({"V", "r"} & set(flags))) for get in expressions]
        cells = [
            Cell(text, f"{text} = {value}" if "l" in flags else value)
            for text, value in zip(texts, values, strict=True)
        ]
        rows.append([Cell("ID", f"{ad.get('clusterid')}.{ad.get('procid')}")] * ("j" in flags) + cells)
    between = "," * ("," in flags) + ("\n" if "n" in flags else "\t" if "t" in flags else " ")
    heading = []
    if "h" in flags and rows:
        widths = [max(len(row[i].text) for row in rows) for i in range(len(rows[0]))]
        widths = [max(width, len(cell.name)) for width, cell in zip(widths, rows[0], strict=True)]
        rows = [
            [cell._replace(width=-width) for cell, width in zip(row, widths, strict=True)] for row in rows
        ]
        heading = lines([[cell.name.ljust(-cell.width) for cell in rows[0]]], between)
    return Reply(
        [*heading, *(part for row in rows for part in ("\n" * ("g" in flags), *lines([row], between)))]
    )


def _printf(form: str, name: str, value: Value) -> list[Part]:
    """Formats one value for -format. As in HTCondor, an undefined value prints nothing at all."""
    form = form.replace("\\n", "\n").replace("\\t", "\t")
    found = _CONVERSION.search(form)
    if value is None or not found:
        return [] if value is None else [form]
    text = classad.show(value, quoted=found[4] == "V")
    if found[4] in "dfgi" and isinstance(value, int | float) and abs(value) < 1e300:
        text = str(int(value)) if found[4] in "di" else format(value, (found[3] or "") + found[4])
    return [form[: found.start()], Cell(name, text, int(found[1] + (found[2] or "0"))), form[found.end() :]]
