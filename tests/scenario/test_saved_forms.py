"""Files as people save and type them: the result of the clean file, or a message that names the cause."""

import gzip
import re

import pytest
from terminal import call

from chaos._campaign.one_run import run_once

CLEAN = """\
# A café's jobs
schema = 1
title = "Café"

[system]
kind = "batch"
processors = 4
scheduling = "easy"

[workload]
items = 40
duration = { dist = "exponential", mean = "1.5m" }

[faults.flaky]
site = "job"
effect = "fail"
rate = 0.25

[policies]
job = [{ kind = "retry", attempts = 2 }, { kind = "isolate" }]

[checks]
bounds.failed = { max = 100 }

[variants.patient]
workload.duration.mean = "2.5m"
policies.job = [{ kind = "retry", attempts = 9 }, { kind = "isolate" }]
checks.bounds.failed = { min = 0 }
"""
ENCODINGS = ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
BASE, VARIANT = CLEAN.split("[variants.patient]")


def capitals(text):
    return re.sub(r"\b(?!flaky|patient)[a-z]+\b", lambda word: word[0].capitalize(), text)


SAME = {
    **{encoding: CLEAN.encode(encoding) for encoding in ENCODINGS},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "notepad": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "no last line end": CLEAN.rstrip(),
    "indented, with blank lines": CLEAN.replace("\n", "  \n\n\t"),
    "no-break spaces": CLEAN.replace(" = ", "\xa0=\xa0"),
    "a title above": "My scenario\n-----------\n" + CLEAN,
    "a prompt above": "[me@login1 ~]$ cat s.toml\n" + CLEAN,
    "a code fence": f"```toml\n{CLEAN}```\n",
    "capitals": capitals(CLEAN),
    "capitals in the variant only": f"{BASE}[variants.patient]{capitals(VARIANT)}",
    "capitals outside the variant": f"{capitals(BASE)}[variants.patient]{VARIANT}",
    "decimal commas in quotes": CLEAN.replace("2.5m", "2,5m").replace("0.25", '"0,25"'),
    "per cent": CLEAN.replace("0.25", '"25 %"'),
    "quoted numbers": CLEAN.replace("= 40", '= "40"'),
    "units in words": CLEAN.replace("2.5m", "2 minutes 30 sec"),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_result(load, form):
    clean, saved = load(CLEAN), load(SAME[form])
    assert saved.title == "Café"
    assert run_once(saved.variants[0], 0) == run_once(clean.variants[0], 0)
    assert vars(saved.variants[0].checks["bounds"]) == vars(clean.variants[0].checks["bounds"])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"batch"', "\u201cbatch\u201d", "straight quotes"),
        ('"batch"', "batch", "text needs quotes"),
        ('"2.5m"', "2.5m", 'needs quotes, as in "90s"'),
        ("0.25", "0,25", "with a point and no commas"),
        ("0.25", "25%", "needs quotes"),
        ("0.25", ".25", "as in 0.5"),
        ("= 40", "= 40,000", "10_000"),
        ("= 40", "= 40 000", "10_000"),
        ("= 40", "= True", "lower case"),
        ("items = 40", "items: 40", "key = value"),
        ("items = 40", 'file = "C:\\Users\\me\\jobs.csv"', "single quotes"),
        ("items = 40", "\u200bitems = 40", "U+200B"),
    ],
)
def test_what_toml_forbids_is_shown_with_its_line_and_a_remedy(refused, old, new, words):
    (problem,) = refused(CLEAN.replace(old, new))
    assert f"at line {CLEAN[: CLEAN.index(old)].count(chr(10)) + 1}," in problem and words in problem


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"2.5m"', '"2,500s"', "decimals or thousands"),
        ('"2.5m"', '"1h30"', "is not a duration"),
        ('"2.5m"', '"2:30"', "is not a duration"),
        ("= 40", '= "40,000"', "decimals or thousands"),
        ("= 40", '= "40.000"', "decimals or thousands"),
        ("# A café's jobs", "seeds 20", "line 1"),
        ("# A café's jobs", "Seeds: 20", "line 1"),
    ],
)
def test_what_is_ambiguous_is_not_guessed(refused, old, new, words):
    (problem,) = refused(CLEAN.replace(old, new))
    assert words in problem


def test_text_in_a_valid_file_is_left_as_it_is(load):
    text = 'faults.f.message = "a\xa0b > cat c"\nschema = 1\nsystem.kind = "batch"\nfaults.f.site = "job"\n'
    (fault,) = load(text + 'faults.f.effect = "fail"').variants[0].plan.faults
    assert fault.values["message"] == "a\xa0b > cat c"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"PK\x03\x04 and so on", "zip archive"),
        (CLEAN.encode("utf-16")[:-1], "cut off"),
        (gzip.compress(CLEAN.encode())[:-20], "cut off"),
        (CLEAN.encode() + bytes(50), "zero byte"),
        (b'{"schema": 1}', "JSON"),
        (b"{\\rtf1\\ansi schema = 1}", "plain text"),
    ],
    ids=["zip", "cut UTF-16", "cut gzip", "zeros", "JSON", "RTF"],
)
def test_what_is_no_scenario_says_what_it_is(refused, content, words):
    (problem,) = refused(content)
    assert words in problem


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """The JSON of a run, and the Markdown that the run itself wrote."""
    folder = tmp_path_factory.mktemp("result")
    (folder / "s.toml").write_text(CLEAN, "utf-8")
    call("run", folder / "s.toml", "--json", folder / "r.json", "--markdown", folder / "r.md")
    return (folder / "r.json").read_text("utf-8"), (folder / "r.md").read_text("utf-8")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_saved_result_gives_the_same_report(result, tmp_path, encoding):
    (tmp_path / "r.json").write_text(result[0], encoding, newline="\r\n")
    assert call("report", tmp_path / "r.json", "--markdown", tmp_path / "r.md").code == 0
    assert (tmp_path / "r.md").read_text("utf-8") == result[1]


@pytest.mark.parametrize("share", [0, 0.3, 0.9])
def test_a_result_that_is_cut_off_is_refused(result, tmp_path, share):
    (tmp_path / "r.json").write_text(result[0][: int(share * len(result[0]))], "utf-8")
    called = call("report", tmp_path / "r.json", "--markdown", tmp_path / "r.md")
    assert called.code == 2 and "r.json: is not a result" in called.err
