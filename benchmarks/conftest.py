"""The `bench` fixture, the suite's options, and the table at the end of a run."""

import compileall
import gc
import sys
from pathlib import Path

import pytest
import table
from measure import Bench, cpu_s

import chaos

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))  # for support.py

ROWS = pytest.StashKey[list[table.Row]]()
EARLIER = pytest.StashKey[list[table.Row]]()
# The table opens with the headline figures. Files not named here follow.
FIRST = ("test_headline.py", "test_hold.py", "test_process.py", "test_systems.py", "test_scaling.py")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="small sizes: checks the answers, not the speed")
    parser.addoption("--against", type=Path, metavar="FILE", help="fail if worse than this saved run")


def pytest_configure(config):
    config.stash[ROWS] = []
    if path := config.getoption("against"):
        try:
            saved, config.stash[EARLIER] = table.read(path)
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None
        if saved[table.KEY]["quick"] != config.getoption("quick"):
            raise pytest.UsageError(f"{path}: a quick run and a full one cannot be compared")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: FIRST.index(item.path.name) if item.path.name in FIRST else len(FIRST))
    for item in items:
        if item.get_closest_marker("benchmark") is None:
            item.add_marker(pytest.mark.benchmark(timer=cpu_s))


@pytest.fixture(scope="session", autouse=True)
def bytecode():
    """As after an install. Where Python is told not to write it, each start would compile our source."""
    compileall.compile_dir(Path(chaos.__file__).parent, quiet=1)


@pytest.fixture
def bench(benchmark, pytestconfig):
    """Times CPU, unless the test is marked `benchmark(timer=...)`."""
    yield Bench(benchmark, pytestconfig.stash[ROWS], pytestconfig.getoption("quick"))
    benchmark.skipped = True  # copies of it did the timing; this stops the warning that it went unused
    gc.unfreeze()
    gc.collect()


def pytest_benchmark_update_json(config, output_json):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    whole_folder = all(Path(argument).is_dir() for argument in config.args)
    complete = whole_folder and not {"failed", "error", "skipped", "deselected"} & set(stats)
    output_json[table.KEY] = table.stored(config.stash[ROWS], config.getoption("quick"), complete)


def pytest_sessionfinish(session):
    stash = session.config.stash
    if table.regressions(stash[ROWS], stash.get(EARLIER, []))[1] and not session.exitstatus:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    rows, quick, write = config.stash[ROWS], config.getoption("quick"), terminalreporter.write_line
    if not rows:
        return
    terminalreporter.section("ratios")
    for line in table.markdown(rows, judged=not quick):
        write(line)
    write("Quick mode: the sizes are too small for these figures to count." if quick else table.tally(rows))
    if EARLIER in config.stash:
        compared, worse = table.regressions(rows, config.stash[EARLIER])
        write(f"Against {config.getoption('against')}: {len(worse)} of {compared} figures got worse.")
        for line in worse:
            write(f"REGRESSION {line}", red=True)
