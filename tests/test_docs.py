"""The manual's examples run, in order, in a scratch folder for each page.

A block with title="name" is saved under that name, and title="name, continued" adds to that file. A
`python` block with no title is run. In a `console` block each `$ ` line is run, and must exit with 0 or as
its `# exits N` says. Each line shown under it must be part of its output, but for spacing, with `...`
standing for anything.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^",]+)(, continued)?")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


def call(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(folder), "COLUMNS": "400"}
    return subprocess.run(
        command, cwd=folder, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def check_console(text, folder):
    for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        done = call(["bash", "-c", command], folder)
        code = re.search(r"# exits (\d+)", command)
        assert done.returncode == (int(code[1]) if code else 0), f"$ {command}\n{done.stdout}"
        output = " ".join(done.stdout.split())
        for line in shown:
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
            assert re.search(pattern, output), f"$ {command}\nlacks: {line}\n{done.stdout}"


def has_examples(page):
    return any(language in ("console", "python") for language, *_ in blocks(page))


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=lambda page: page.name)
def test_examples(page, tmp_path):
    for language, name, continued, text in blocks(page):
        if name:
            with (tmp_path / name).open("a" if continued else "w", encoding="utf-8") as file:
                file.write(text)
        elif language == "python":
            done = call([sys.executable, "-c", text], tmp_path)
            assert done.returncode == 0, f"{text}\n{done.stdout}"
        elif language == "console":
            check_console(text, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_file_is_named_before_it_is_shown(page):
    """Markdown viewers do not show a block's title."""
    text = page.read_text("utf-8")
    saved = [block for block in BLOCK.finditer(text) if block[2]]
    assert [block[2] for block in saved if f"`{block[2]}`" not in text[: block.start()]] == []


def test_nothing_installs_us_by_name():
    """We are on no index, so the name could fetch somebody else's package."""
    files = [*PAGES, *(ROOT / "chaos").rglob("*.py")]
    assert [path for path in files if re.search(r"install ['\"]?chaos[-_]sim", path.read_text("utf-8"))] == []
