"""Reads WfFormat 1.2 to 1.6, the JSON in which WfCommons records workflow runs.

Throughout, `holder` is a JSON object, and `at` is its location in the file, for error messages.
"""

import re
from typing import Any

import numpy as np

from chaos import _limits
from chaos._errors import InputError
from chaos._workloads import json_text
from chaos._workloads.assemble import assemble, links, nanoseconds, rows_by_id, sizes, within
from chaos._workloads.column import Column, shown
from chaos._workloads.table import Workload

_Object = dict[str, Any]
_KINDS: dict[type, str] = {dict: "an object", list: "an array"}
_MOST_BYTES = 2**60
# Before 1.4 the schema gave a file's size in KB, but WfCommons' own tools wrote bytes for these systems.
_WRITERS_OF_BYTES = ("pegasus", "makeflow", "nextflow", "wfcommons", "workflowhub")


def read(text: str) -> Workload:
    document = json_text.decode(text, 'WfFormat, which is one JSON object with the key "workflow"')
    version = str(document.get("schemaversion", "1.5"))
    if not re.match(r"\s*1(\.|$)", version):
        raise InputError(f"schemaVersion is {shown(version)}; WfFormat 1.2 to 1.6 can be read")
    workflow = _get(document, "workflow", dict, "the top level")
    # Since 1.5 the workflow is split into "specification" and "execution". Test for that and not for the
    # version, since converters leave stale version numbers behind.
    split = "specification" in workflow
    holder = _get(workflow, "specification", dict, "workflow") if split else workflow
    key = "jobs" if "jobs" in holder and "tasks" not in holder else "tasks"
    path = "workflow.specification" if split else "workflow"
    tasks = _objects(holder, key, path)
    within(len(tasks), _limits.ITEMS, "tasks")

    def place(row: int) -> str:
        return f"{path}.{key}[{row}]"

    ids = [_name(task, "id" if split else "name", place(row)) for row, task in enumerate(tasks)]
    id_column = Column.of("id", ids, np.arange(len(ids)), f"{path}.{key}[{{}}]")
    rows = rows_by_id(id_column)
    parents, children = (
        links(rows, {row: _names(task, kin, place(row)) for row, task in enumerate(tasks)}, what, place)
        for kin, what in (("parents", "parent"), ("children", "child"))
    )
    runs = _runs(workflow, ids) if split else tasks
    file_bytes = _file_bytes(holder) if split else None
    size_unit = 1 if any(name in str(document.get("wms")).lower() for name in _WRITERS_OF_BYTES) else 1000
    runtimes, cores, outputs = [], [], []
    for name, task, run in zip(ids, tasks, runs, strict=True):
        at = f"task {shown(name)}"
        runtimes.append(_number(run, ("runtimeInSeconds", "runtime"), at))
        cores.append(_number(run, ("coreCount", "cores"), at, default=1))
        outputs.append(_output_bytes(task, file_bytes, size_unit, at))

    def named(row: int) -> str:
        return f"task {shown(ids[row])}"

    return assemble(
        id_column,
        nanoseconds(np.array(runtimes, np.float64), "the runtime", named),
        # A fraction of a core rounds up to one.
        size=sizes(np.maximum(np.ceil(np.array(cores, np.float64)), 1), named),
        output_bytes=np.array(outputs, np.int64),
        edges=np.concatenate([parents, children[::-1]], axis=1),
        read_as=f"WfFormat {version[:10]}: id, duration, size, parents and output size of each task"
        + f", with file sizes taken as {'bytes' if size_unit == 1 else 'KB'}"
        * bool(re.match(r"\s*1\.[0-3]\b", version))
        + "; passed over: machines, input files and the recorded times",
    )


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
    """Each task's record in workflow.execution.tasks, in the order of `ids`. This is for 1.5 and later."""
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


def _output_bytes(task: _Object, file_bytes: dict[str, float] | None, size_unit: int, at: str) -> int:
    if file_bytes is None:
        files = _objects(task, "files", at, optional=True)
        outputs = [file for file in files if str(_value(file, "link", at)).strip().lower() == "output"]
        total = sum(
            _number(file, ("sizeInBytes", "size"), at, default=0)
            * (1 if "sizeinbytes" in file else size_unit)
            for file in outputs
        )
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
