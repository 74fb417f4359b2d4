"""Imports and cimports point only up the table in docs/architecture.md, and form no cycle."""

import graphlib
import re
import subprocess
import sys

from support import ROOT

BASICS = "_numpy _limits _errors _units _statistics _settings _text _output _modules _code _imports"
BASICS += " _signals _hostlist _secrets _fingerprints"
LAYERS = [
    ["_core.base"],
    ["_core.records"],
    ["_core.kernel"],
    ["_core.hosting"],
    ["_core.simpy"],
    ["_core.policies"],
    ["_core.parts"],
    ["_core.systems"],
    BASICS.split(),
    ["_workloads"],
    ["_failures"],
    ["_engine"],
    ["_models"],
    ["_hosting"],
    ["_schedulers"],
    ["_runtime"],
    ["_simpy"],
    ["_program"],
    ["_workflow"],
    ["_checks"],
    ["_scenario"],
    ["_campaign"],
    ["_explain"],
    ["_report"],
    ["_api"],
    ["_cli", "_pytest_plugin", "simpy", "program", "__main__", "__init__"],
]
SOURCES = [
    path
    for top in ("_core", "chaos")
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".py", ".pyx", ".pxd") and path.stat().st_size and path != ROOT / "_core/__init__.py"
]


def layer(module):
    (found,) = [
        place for place, names in enumerate(LAYERS) for name in names if f"{module}.".startswith(f"{name}.")
    ]
    return found


def imported(path):
    pattern = r"^ *(?:from chaos\.?([\w.]*) c?import \(?\s*(\w+)|c?import chaos\.([\w.]+))"
    for package, name, module in re.findall(pattern, path.read_text("utf-8"), re.MULTILINE):
        if name not in ("_bundled", "_core", "__version__"):  # none of these holds code
            yield module or f"{package}.{name}".lstrip(".")


def test_imports_point_up():
    pairs = [
        (".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("chaos."), target)
        for path in SOURCES
        for target in imported(path)
    ]
    assert len(pairs) > len(SOURCES)
    assert [pair for pair in pairs if layer(pair[1]) > layer(pair[0])] == []


def name_of(path):
    return (
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        .removeprefix("chaos.")
        .removesuffix(".__init__")
    )


def module_imports():
    """Pairs of a module and one that it imports. A package's `__init__.py` goes by the package's name."""
    modules = {name_of(path) for path in SOURCES}
    for path in SOURCES:
        for target in imported(path):
            while target not in modules:
                target = target.rpartition(".")[0]
            yield name_of(path), target


def cycle_among(pairs):
    sorter = graphlib.TopologicalSorter()
    for user, used in pairs:
        if user != used:
            sorter.add(user, used)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return error.args[1]


def test_no_modules_are_in_a_cycle():
    assert cycle_among(module_imports()) is None


def test_no_folders_are_in_a_cycle():
    """A folder's own files count as one, so they cannot be both above and below one of its subfolders."""
    folders = {name_of(path): path.parent for path in SOURCES if path.parent != ROOT / "chaos"}
    pairs = [(folders[a], folders[b]) for a, b in module_imports() if a in folders and b in folders]
    assert len(pairs) > 500
    assert cycle_among(pairs) is None


def test_no_system_knows_a_bundled_scenario():
    names = {path.stem for path in (ROOT / "scenarios").rglob("*.toml")}
    general = {name.partition(".")[0] for names in LAYERS[: layer("_checks") + 1] for name in names}
    systems = [path for path in SOURCES if general & set(path.relative_to(ROOT).parts)]
    assert [(path.name, name) for path in systems for name in names if name in path.read_text("utf-8")] == []


def test_a_generated_workload_runs_without_importing_numpy_or_openssl():
    program = "import sys; from chaos._cli import exit_code; exit_code(['run', 'lost-message'])"
    program += "; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "chaos._core.kernel.kernel" in modules and not {"numpy", "_hashlib"} & set(modules)


SUPERVISOR = ROOT / "_core/supervisor"
C_FOLDERS = "base arch client scheduling processes time io commands fs net dispatch run main.c"


def c_folder(path):
    return C_FOLDERS.split().index(path.relative_to(SUPERVISOR).parts[0])


def test_the_supervisors_folders_include_only_lower_ones():
    pairs = [
        (path, SUPERVISOR / name)
        for path in SUPERVISOR.rglob("*.[ch]")
        for name in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE)
    ]
    assert len(pairs) > 50
    assert [pair for pair in pairs if c_folder(pair[1]) > c_folder(pair[0])] == []


def test_the_supervisors_folders_call_only_lower_ones():
    """A declaration in a lower header would get past the test of includes."""
    texts = {path: re.sub(r"(?s)/\*.*?\*/", "", path.read_text()) for path in SUPERVISOR.rglob("*.[ch]")}
    homes = {
        name: c_folder(path)
        for path, text in texts.items()
        for name in re.findall(r"^(?!static|typedef)\w[\w *]*[ *](\w+)\([^;{]*\) \{", text, re.MULTILINE)
    }
    assert len(homes) > 200
    upward = [
        (path.name, name)
        for path, text in texts.items()
        for name in set(re.findall(r"(?<![.>])\b(\w+)\(", text) + re.findall(r"\bon_\w+", text))
        if homes.get(name, 0) > c_folder(path) and not re.search(rf"^static .*\b{name}\(", text, re.MULTILINE)
    ]
    assert upward == []
