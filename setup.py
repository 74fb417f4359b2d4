"""Compiles _core/ as chaos._core, with the supervisor, and ships scenarios/ as chaos._bundled."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

CORE = Path("_core")
SUPERVISOR = CORE / "supervisor"
SANITIZED = os.environ.get("CHAOS_SIM_SANITIZE") == "1"
CHECKED = os.environ.get("CHAOS_SIM_CHECKED") == "1"  # with the invariants of _core/base/invariants.pxd
BUILD = Path("build", "sanitizing" if SANITIZED else "fast")
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def mirror_declarations() -> Path:
    """Cython looks for `chaos._core.x` under chaos/_core/, so lay the .pxd files out that way."""
    root = BUILD / "include"
    package = root / "chaos" / "_core"
    shutil.rmtree(root, ignore_errors=True)
    for source in CORE.rglob("*.pxd"):
        target = package / source.relative_to(CORE)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
        (target.parent / "__init__.py").touch()
    (root / "chaos" / "__init__.py").touch()
    return root


def extension(source: Path) -> Extension:
    # A CFLAGS in the environment replaces Python's -O3, so it is named here. Fused multiply-add
    # would round differently from Python, and the reference models must get the same draws.
    flags = ["-O1", "-g", *SANITIZE] if SANITIZED else ["-O3", "-g0"]
    if CHECKED:
        flags = ["-O0", "-g0"]  # compiling takes longer than the checks run
    if CHECKED or SANITIZED:
        flags.append("-DCHAOS_CHECKED=1")
    return Extension(
        ".".join(("chaos", *source.with_suffix("").parts)),
        [str(source)],
        extra_compile_args=[*flags, "-ffp-contract=off"],
        extra_link_args=SANITIZE if SANITIZED else [],
    )


class BuildCore(build_ext):
    """Also builds the programs of _core/supervisor/. Without them, only kind = "workflow" is lost."""

    def run(self) -> None:
        super().run()
        if (
            sys.platform != "linux"
            or not (SUPERVISOR / "arch" / platform.machine()).is_dir()
            or sys.maxsize < 2**32
        ):
            return
        stub = SUPERVISOR / "commands" / "stub.c"
        patterns = ["*.c", "*/*.c", f"arch/{platform.machine()}/*.c"]
        others = sorted({source for pattern in patterns for source in SUPERVISOR.glob(pattern)} - {stub})
        checks = SANITIZE if SANITIZED else []
        try:
            self.build_program("chaos-command", [stub], ["-fno-stack-protector"], ["-static", "-nostdlib"])
            self.build_program("chaos-supervisor", others, checks, checks)
        except CCompilerError as error:
            self.warn(f'kind = "workflow" will not be available: {error}')

    def build_program(self, name: str, sources: list[Path], flags: list[str], link_flags: list[str]) -> None:
        target = Path(self.get_ext_fullpath("chaos._core.supervisor")).parent / "supervisor" / name
        newest = max(source.stat().st_mtime for source in SUPERVISOR.rglob("*.[ch]"))
        if target.exists() and target.stat().st_mtime > newest and not self.force:
            return
        target.unlink(missing_ok=True)
        flags = ["-std=gnu11", "-O2", "-g" if SANITIZED else "-g0", "-UNDEBUG", "-Wall", "-Wextra", *flags]
        flags += ["-iquote", str(SUPERVISOR)]
        objects = self.compiler.compile(list(map(str, sources)), self.build_temp, extra_postargs=flags)
        # The compiler's own method would add Python's libraries, and their paths on this machine.
        target.parent.mkdir(parents=True, exist_ok=True)
        linker = [*self.compiler.linker_exe, *objects, *link_flags, "-o", str(target)]
        if subprocess.run(linker, check=False).returncode:
            raise CCompilerError(f"cannot link {name}")


core_packages = [".".join(("chaos", *init.parent.parts)) for init in CORE.rglob("__init__.py")]
cores = os.cpu_count() or 1

setup(
    packages=[*find_packages(include=["chaos", "chaos.*"]), *core_packages, "chaos._bundled"],
    py_modules=["pytest_chaos_sim"],
    package_dir={"chaos": "chaos", "chaos._core": "_core", "chaos._bundled": "scenarios"},
    include_package_data=False,
    package_data={
        "": ["*.pyi", "py.typed", "templates/*"],
        "chaos._core": ["supervisor/client/protocol.h"],
        "chaos._bundled": ["**/*.toml", "**/*.py", "**/*.sh", "**/*.txt", "**/*.csv", "**/Snakefile"],
    },
    cmdclass={"build_ext": BuildCore},
    ext_modules=cythonize(
        [extension(source) for source in sorted(CORE.rglob("*.pyx"))],
        build_dir=str(BUILD / "c"),
        include_path=[str(mirror_declarations())],
        # Where processes are spawned rather than forked, each would run this file again.
        nthreads=cores if sys.platform == "linux" and sys.version_info < (3, 14) else 0,
        compiler_directives={
            "language_level": 3,
            "boundscheck": SANITIZED,
            "initializedcheck": SANITIZED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={
        "build": {"build_base": "build/checked" if CHECKED else str(BUILD)},
        "build_ext": {"parallel": cores},
    },
)
