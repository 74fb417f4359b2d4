"""Writes each finding of `explore` as a readable TOML scenario file that reproduces it."""

import os
import re
import textwrap
from pathlib import Path

import tomli_w

from chaos._campaign.executing.inputs import normal
from chaos._campaign.exploring.common.fault_keys import numbered
from chaos._campaign.one_run import variant_of
from chaos._campaign.search_results import Finding
from chaos._errors import InputError
from chaos._output import check_writable, whole_file
from chaos._scenario.document import with_paths
from chaos._settings import Table


def prepare_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"{folder}: cannot be the folder for what is found: {reason}") from None
    try:
        check_writable(folder / "finding.toml")
    except InputError as error:
        raise InputError(str(error).replace(str(folder / "finding.toml"), str(folder))) from None


def write_finding(finding: Finding, origin: str, folder: Path) -> Path:
    """Writes the finding's file, and returns its path. `origin` names the scenario and variant explored.

    An existing file with other content may have been edited or committed, so a numbered name is used instead.
    """
    text = scenario_text(finding, origin, folder)
    paths = (folder / f"{name}.toml" for name in numbered(finding.name))
    path = next(path for path in paths if not os.path.lexists(path) or _has_content(path, text))
    with whole_file(path) as file:
        file.write(text)
    return path


def _has_content(path: Path, text: str) -> bool:
    try:
        return path.read_bytes() == text.encode(errors="backslashreplace")
    except OSError:
        return False


def scenario_text(finding: Finding, origin: str, folder: Path) -> str:
    def from_folder(path: Path) -> str:
        relative = os.path.relpath(normal(path), folder.resolve())
        # A bare name such as `run` could be taken for a command on PATH, so it becomes `./run`.
        return relative if os.sep in relative or path.suffix else f".{os.sep}{relative}"

    table = with_paths(finding.scenario, variant_of(finding.scenario).files, from_folder)
    check = finding.run.violated[0]
    evidence = finding.run.evidence[check].partition("\n")[0]
    against = f"It beats {', '.join(finding.beaten)}." if finding.beaten else "No policy is set against it."
    # Only findings in real code have a severity. For those, name the code and its version instead.
    if finding.severity:
        against = f"It ran {finding.run.origin.removeprefix('real code: ')}."
    remarks = [f"Found by `chaos-sim explore` in {origin}. {against}", f"{check}: {evidence}"]
    lines = [
        f"# {line}"
        for remark in remarks
        for line in textwrap.wrap(_printable(remark), 108, break_on_hyphens=False)
    ]
    lines += ["", *_pairs({key: value for key, value in table.items() if not isinstance(value, dict)})]
    for name, section in table.items():
        if name == "faults":
            for fault, values in section.items():
                lines += ["", f"[faults.{_key(fault)}]", *_pairs(values)]
        elif isinstance(section, dict):
            lines += ["", f"[{name}]", *_pairs(section)]
    return "\n".join(lines) + "\n"


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _pairs(table: Table) -> list[str]:
    return [f"{_key(key)} = {_value(value)}" for key, value in table.items()]


def _value(value: object) -> str:
    """The value as TOML on one line. tomli-w alone would give each member of an array its own line."""
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}" if value else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").removesuffix("\n")
