"""Compiles _core/ as chaos._core and ships scenarios/ as chaos._bundled."""

import os
import shutil
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

CORE = Path("_core")
CHECKED = os.environ.get("CHAOS_SIM_SANITIZE") == "1"
BUILD = Path("build", "checked" if CHECKED else "fast")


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
    sanitize = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    flags = ["-O1", "-g", *sanitize] if CHECKED else ["-O3", "-g0"]
    return Extension(
        ".".join(("chaos", *source.with_suffix("").parts)),
        [str(source)],
        extra_compile_args=[*flags, "-ffp-contract=off"],
        extra_link_args=sanitize if CHECKED else [],
    )


core_packages = [".".join(("chaos", *init.parent.parts)) for init in CORE.rglob("__init__.py")]
cores = os.cpu_count() or 1

setup(
    packages=[*find_packages(include=["chaos", "chaos.*"]), *core_packages, "chaos._bundled"],
    package_dir={"chaos": "chaos", "chaos._core": "_core", "chaos._bundled": "scenarios"},
    include_package_data=False,
    package_data={
        "": ["*.pyi", "py.typed", "templates/*"],
        "chaos._bundled": ["**/*.toml", "**/*.py", "**/*.txt", "**/*.csv"],
    },
    ext_modules=cythonize(
        [extension(source) for source in sorted(CORE.rglob("*.pyx"))],
        build_dir=str(BUILD / "c"),
        include_path=[str(mirror_declarations())],
        # Where processes are spawned rather than forked, each would run this file again.
        nthreads=cores if sys.platform == "linux" and sys.version_info < (3, 14) else 0,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build": {"build_base": str(BUILD)}, "build_ext": {"parallel": cores}},
)
