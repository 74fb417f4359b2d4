"""Runs ReFrame's own command line on a Slurm partition, and takes its word from the lines that it prints."""

import os
import re
import sys
from pathlib import Path

import reframe
from reframe.frontend import cli
from reframe.frontend.executors import Runner

from chaos import program

IS_OLD = reframe.VERSION.startswith("2.")
TESTS = [f"Test{number}" for number in range(program.settings.get("tests", 6))]
PARTITION = {"max_jobs": program.settings.get("max_jobs", 2), "environs": ["builtin"]}
after_run = program.site("hook")

CHECKS = f"""
import reframe as rfm
import reframe.utility.sanity as sn
from reframe{"" if IS_OLD else ".core.builtins"} import run_after, run_before
from __main__ import after_run

class Base(rfm.RegressionTest):
    def __init__(self):
        self.valid_systems = self.valid_prog_environs = ["*"]
        self.sourcesdir, self.build_system, self.time_limit = None, "Make", None
        self.sanity_patterns = sn.assert_true(1)

    @run_before("run")
    def name_the_job(self):
        self.job.options = ["--job-name=" + self.name]

    @run_after("run")
    def collect_results(self):
        after_run(item=self.name)
""" + "".join(f"\n@rfm.simple_test\nclass {name}(Base): pass\n" for name in TESTS)

if IS_OLD:
    SYSTEMS = {
        "sim": {"hostnames": [".*"], "partitions": {"batch": {"scheduler": "slurm+local", **PARTITION}}}
    }
    CONFIGURATION = (
        f"from reframe.settings import settings\nsettings.site_configuration['systems'] = {SYSTEMS}"
    )
else:
    PARTITION |= {"name": "batch", "scheduler": "slurm", "launcher": "local"}
    SYSTEM = {"name": "sim", "hostnames": [".*"], "partitions": [PARTITION]}
    CONFIGURATION = f"site_configuration = {{'systems': [{SYSTEM}]}}"


class Listener:
    def __getattr__(self, name):
        return getattr(sys.__stdout__, name)

    def write(self, text):
        if found := re.search(r"\[ +(OK|FAIL|ABORT) \].*?(Test\d+)", text):
            program.done(found[2]) if found[1] == "OK" else program.failed(found[2], text.strip())
        return sys.__stdout__.write(text)


def run_all(*args, real=Runner.runall, **options):
    """ReFrame exits 1 both when a test fails and when its own loop does. Only the second is a crash."""
    try:
        real(*args, **options)
    except Exception as error:
        escaped.append(error)
        raise


escaped, Runner.runall, sys.stdout = [], run_all, Listener()
Path("checks.py").write_text(CHECKS)
Path("configuration.py").write_text(CONFIGURATION)
os.environ["HOME"] = os.getcwd()
program.owe(*TESTS)
sys.argv[1:1] = [
    "-C",
    "configuration.py",
    "-c",
    "checks.py",
    "--system=sim",
    "--nocolor",
    "--exec-policy=async",
    "-r",
]
try:
    cli.main()
except SystemExit as end:
    if escaped:
        raise escaped[0] from escaped[0].__cause__
    if end.code not in (0, 1):
        raise
