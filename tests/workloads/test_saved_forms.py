"""However a file was saved, it reads as the clean one does, or is refused with the cause."""

import gzip
import io
import tarfile
import tracemalloc

import pytest
from terminal import call
from workloads.samples import CSV, SAMPLES, fields, read, refusal

from chaos import _limits, _text
from chaos._errors import InputError
from chaos._workloads import files

FORMS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip in two members": lambda text: gzip.compress(text[:50].encode()) + gzip.compress(text[50:].encode()),
    "gzipped UTF-16": lambda text: gzip.compress(text.encode("utf-16")),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "no last line end": str.rstrip,
    "Ctrl-Z": lambda text: text + "\x1a",
    "title": lambda text: "Job duration report\nExported on 31 January 2024\n\n" + text,
    "prompts": lambda text: "me@login1:~$ cat jobs\n" + text + "me@login1:~$ ",
    "coloured prompt": lambda text: text + "\x1b[01;32mme@login1\x1b[00m:~$ exit\n",
    "fenced": lambda text: f"```text\n{text}```\n",
    "command": lambda text: "[me@login1 ~]$ sacct -P -o JobID,Submit,Elapsed,NCPUS,State\n" + text,
} | {
    encoding: lambda text, encoding=encoding: text.encode(encoding)
    for encoding in (
        "utf-8-sig",
        "utf-16",
        "utf-16-le",
        "utf-16-be",
        "utf-32",
        "utf-32-le",
        "utf-32-be",
        "cp1252",
    )
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("format", SAMPLES)
def test_same_as_the_clean_file(tmp_path, format, form):
    clean = read(tmp_path, SAMPLES[format], format=format)
    assert fields(read(tmp_path, FORMS[form](SAMPLES[format]))) == fields(clean)


@pytest.mark.parametrize("format", SAMPLES)
def test_letter_case(tmp_path, format):
    clean, shouted = (fields(read(tmp_path, text)) for text in (SAMPLES[format], SAMPLES[format].upper()))
    assert str(shouted).lower() == str(clean).lower()


@pytest.mark.parametrize("form", ["CRLF", "CR", "utf-16", "cp1252", "gzip"])
@pytest.mark.parametrize("format", SAMPLES)
def test_a_piece_may_end_anywhere(tmp_path, monkeypatch, format, form):
    text = SAMPLES[format].replace("café plot", '"café\nplot"')
    clean = fields(read(tmp_path, text))
    padded = FORMS[form]("\n" * 3 + text)
    for size in (100, 101, 102):
        monkeypatch.setattr(_text, "_CHUNK_BYTES", size)
        assert fields(read(tmp_path, padded)) == clean


def test_running_out_of_memory_is_not_bad_input(tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(_text, "_tidy", fail)
    (tmp_path / "jobs.csv").write_text(CSV, "utf-8")
    assert call("run", "trace-replay", "--set", f"workload.file={tmp_path / 'jobs.csv'}").code == 4


def tar():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as writer:
        writer.addfile(tarfile.TarInfo("jobs.csv"))
    return archive.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (gzip.compress(CSV.encode())[:-12], "is cut off"),
        (gzip.compress(CSV.encode())[:-8] + bytes(8), "gzip data is damaged"),
        (CSV.encode("utf-16")[:-1], "cut off in the middle of a character"),
        (CSV.encode() + bytes(9), "line 6 holds a zero byte"),
        (b"PK\x03\x04...", "spreadsheet"),
        (tar(), "tar archive"),
        (b"Dear reader,\nhello.\n", "not SWF or WfFormat"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_not_a_workload(tmp_path, content, cause):
    assert cause in refusal(tmp_path, content)


def test_paths_that_cannot_be_read(tmp_path):
    for path, cause in ((tmp_path / "absent", "no such file"), (tmp_path, "is a folder")):
        with pytest.raises(InputError, match=cause) as caught:
            files.read(path)
        assert str(path) in str(caught.value)


def test_unknown_format(tmp_path):
    assert "did you mean 'sacct'" in refusal(tmp_path, CSV, format="sact")


def test_size_limit_is_exact(tmp_path):
    path = tmp_path / "text"
    for content in (b"x" * 100, gzip.compress(b"x" * 100)):
        path.write_bytes(content)
        assert _text.read_text(path, 100) == "x" * 100
        with pytest.raises(InputError, match="limit of 99 bytes"):
            _text.read_text(path, 99)


def test_a_large_gzip_file_is_measured_before_it_is_kept(tmp_path):
    path = tmp_path / "large.gz"
    path.write_bytes(gzip.compress(b"x" * 2**20) * 40)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="when unpacked"):
            _text.read_text(path, 39 * 2**20)
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()
    assert len(_text.read_text(path, 40 * 2**20)) == 40 * 2**20


@pytest.mark.parametrize(
    ("limit", "format"), [*(("ITEMS", format) for format in SAMPLES), ("EDGES", "csv"), ("EDGES", "wfformat")]
)
def test_limits(tmp_path, monkeypatch, limit, format):
    monkeypatch.setattr(_limits, limit, 3)
    assert "past the limit of 3" in refusal(tmp_path, SAMPLES[format])
