"""WfFormat 1.2 to 1.5, the JSON in which WfCommons records workflow runs."""

import json
import re
from typing import Any

import numpy as np

from chaos import _limits
from chaos._errors import InputError
from chaos._workloads.assemble import assemble, links, nanoseconds, numbered, shown, sizes, within
from chaos._workloads.lines import is_prompt
from chaos._workloads.table import Workload

_Object = dict[str, Any]
_OPENING = re.compile(r"^[^\S\n]*+\{", re.MULTILINE)
_KINDS: dict[type, str] = {dict: "an object", list: "an array"}
_MOST_BYTES = 2**60


def read(text: str) -> Workload:
    document = _decode(text)
    version = str(document.get("schemaversion", "1.5"))
    if not re.match(r"\s*1(\.|$)", version):
        raise InputError(f"schemaVersion is {shown(version)}; WfFormat 1.2 to 1.5 can be read")
    workflow = _get(document, "workflow", dict, "the top level")
    # The layout decides, not the version: converters leave stale version numbers behind.
    split = "specification" in workflow
    holder = _get(workflow, "specification", dict, "workflow") if split else workflow
    key = "jobs" if "jobs" in holder and "tasks" not in holder else "tasks"
    path = "workflow.specification" if split else "workflow"
    tasks = _objects(holder, key, path)
    within(len(tasks), _limits.ITEMS, "tasks")

    def place(row: int) -> str:
        return f"{path}.{key}[{row}]"

    ids = [_name(task, "id" if split else "name", place(row)) for row, task in enumerate(tasks)]
    rows = numbered(ids, place)
    parents, children = (
        links(rows, {row: _names(task, kin, place(row)) for row, task in enumerate(tasks)}, what, place)
        for kin, what in (("parents", "parent"), ("children", "child"))
    )
    runs = _runs(workflow, ids) if split else tasks
    file_bytes = _file_bytes(holder) if split else None
    runtimes, cores, outputs = [], [], []
    for name, task, run in zip(ids, tasks, runs, strict=True):
        at = f"task {shown(name)}"
        runtimes.append(_number(run, ("runtimeInSeconds", "runtime"), at))
        cores.append(_number(run, ("coreCount", "cores"), at, default=1))
        outputs.append(_output_bytes(task, file_bytes, at))

    def named(row: int) -> str:
        return f"task {shown(ids[row])}"

    return assemble(
        place,
        ids,
        nanoseconds(np.array(runtimes, np.float64), "the runtime", named),
        size=sizes(np.maximum(np.ceil(np.array(cores, np.float64)), 1), named),  # a share of a core takes one
        output_bytes=np.array(outputs, np.int64),
        edges=np.concatenate([parents, children[::-1]], axis=1),
    )


def _decode(text: str) -> _Object:
    opening = _OPENING.search(text)
    if not opening or re.match(r"\s*\[\s*[\[{]", text):
        raise InputError('is not WfFormat, which is one JSON object with the key "workflow"')
    decoder = json.JSONDecoder(object_pairs_hook=_fold_keys, parse_int=_integer, strict=False)
    try:
        document, end = decoder.raw_decode(text, opening.end() - 1)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or re.fullmatch(r"[^\n,}\]]*\s*", text[error.pos :]):
            raise InputError(f"line {error.lineno}: the file is cut off: its JSON ends early") from None
        near = shown(text[error.pos : error.pos + 30].partition("\n")[0])
        raise InputError(
            f"line {error.lineno}, column {error.colno}: not valid JSON at {near}: {error.msg}"
        ) from None
    except RecursionError:
        raise InputError("its JSON is nested too deeply to be WfFormat") from None
    for number, line in enumerate(text[end:].split("\n"), text.count("\n", 0, end) + 1):
        if line.strip() and not is_prompt(line):
            raise InputError(f"line {number}: {shown(line)} follows the workflow; a file holds only one")
    return dict(document)


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) < 30 else float(digits)  # int() refuses very long ones


def _fold_keys(pairs: list[tuple[str, Any]]) -> _Object:
    """Keys match in any letter case. A key given two values keeps both, to be refused if it is used."""
    folded = {key.lower(): value for key, value in pairs}
    if len(folded) < len(pairs):
        for key, value in pairs:
            if folded[key.lower()] != value:
                folded[key.lower()] = ...
    return folded


def _value(holder: _Object, key: str, at: str) -> Any:
    value = holder.get(key.lower())
    if value is ...:
        raise InputError(f'{at}: "{key}" is given twice, with different values')
    return value


def _get(holder: _Object, key: str, kind: type, at: str) -> Any:
    value = _value(holder, key, at)
    if value is None:
        raise InputError(f'{at} has no "{key}", which WfFormat needs')
    if not isinstance(value, kind):
        raise InputError(f'{at}: "{key}" must be {_KINDS[kind]}, not {shown(value)}')
    return value


def _array(holder: _Object, key: str, at: str) -> list[Any]:
    return [] if holder.get(key.lower()) is None else _get(holder, key, list, at)


def _objects(holder: _Object, key: str, at: str, *, optional: bool = False) -> list[_Object]:
    values = _array(holder, key, at) if optional else _get(holder, key, list, at)
    for index, value in enumerate(values):
        if not isinstance(value, dict):
            raise InputError(f"{at}.{key}[{index}] must be an object, not {shown(value)}")
    return values


def _as_name(value: object, key: str, at: str) -> str:
    name = str(value).strip() if type(value) in (str, int) else ""
    if not name or (not name.isprintable() and re.search("[\0\ud800-\udfff]", name)):
        raise InputError(f'{at}: "{key}" needs a name, not {"nothing" if value is None else shown(value)}')
    return name


def _name(holder: _Object, key: str, at: str) -> str:
    return _as_name(_value(holder, key, at), key, at)


def _names(holder: _Object, key: str, at: str) -> list[str]:
    return [_as_name(value, key, at) for value in _array(holder, key, at)]


def _number(holder: _Object, keys: tuple[str, ...], at: str, default: int | None = None) -> float:
    """The value of the first of `keys` that is there: versions differ in their names."""
    for key in keys:
        if (value := _value(holder, key, at)) is None:
            continue
        if isinstance(value, str) and re.fullmatch(r"\s*[0-9]+(\.[0-9]+)?\s*", value):
            value = float(value)
        if type(value) not in (int, float) or not 0 <= value <= _MOST_BYTES:
            raise InputError(f'{at}: "{key}" must be a number from 0 to 2^60, not {shown(value)}')
        number: float = value
        return number
    if default is None:
        raise InputError(f'{at} has no "{keys[0]}"')
    return default


def _runs(workflow: _Object, ids: list[str]) -> list[_Object]:
    """Each task's record in the execution, which version 1.5 keeps apart."""
    records = _objects(_get(workflow, "execution", dict, "workflow"), "tasks", "workflow.execution")
    runs: dict[str, _Object | None] = dict.fromkeys(ids)
    for row, record in enumerate(records):
        at = f"workflow.execution.tasks[{row}]"
        name = _name(record, "id", at)
        if name not in runs:
            raise InputError(f"{at}: unknown task {shown(name)}: the specification has no such id")
        if runs[name]:
            raise InputError(f"{at}: repeated id {shown(name)}")
        runs[name] = record
    for name, run in runs.items():
        if not run:
            raise InputError(f"task {shown(name)} has no runtime: workflow.execution.tasks lacks its id")
    return list(filter(None, runs.values()))


def _file_bytes(specification: _Object) -> dict[str, float]:
    file_bytes: dict[str, float] = {}
    for row, file in enumerate(_objects(specification, "files", "workflow.specification", optional=True)):
        at = f"workflow.specification.files[{row}]"
        name, size = _name(file, "id", at), _number(file, ("sizeInBytes",), at)
        if file_bytes.setdefault(name, size) != size:
            raise InputError(f"{at}: repeated file id {shown(name)}, with another size")
    return file_bytes


def _output_bytes(task: _Object, file_bytes: dict[str, float] | None, at: str) -> int:
    if file_bytes is None:
        files = _objects(task, "files", at, optional=True)
        outputs = [file for file in files if str(_value(file, "link", at)).strip().lower() == "output"]
        total = sum(_number(file, ("sizeInBytes", "size"), at, default=0) for file in outputs)
    else:
        names = dict.fromkeys(_names(task, "outputFiles", at) if file_bytes else ())  # the list is optional
        for name in names:
            if name not in file_bytes:
                raise InputError(
                    f"{at}: unknown output file {shown(name)}: workflow.specification.files lacks it"
                )
        total = sum(file_bytes[name] for name in names)
    if total > _MOST_BYTES:
        raise InputError(f"{at}: its output files are past the limit of 1 EiB")
    return round(total)
