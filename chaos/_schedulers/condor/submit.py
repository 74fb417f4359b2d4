"""condor_submit. It reads a submit description and queues its jobs."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath

from chaos._schedulers.call import Call, Cell, Failed, NotSimulated, Part, Reply, whole_number
from chaos._schedulers.condor import classad, listing
from chaos._schedulers.condor.classad import Value
from chaos._schedulers.condor.execution import Executable
from chaos._schedulers.condor.schedd import SUBMITTED_ON_HOLD, job_ad
from chaos._schedulers.configuration import MOST_CORES
from chaos._schedulers.jobs import MOST_JOBS, Job, Request
from chaos._schedulers.options import condor_options

_OPTIONS = "Verbose TERse MAXjobs= Append= BATCH-name= Queue= Name= Remote= Pool= Spool DEbug DIsable Unused"
# Keys of a submit description, and the attributes of the job's ad that take their values.
_COPIED = {
    "arguments": "Args",
    "environment": "Env",
    "output": "Out",
    "error": "Err",
    "log": "UserLog",
    "batch_name": "JobBatchName",
}
_RESERVED = {"clusterid", "procid", "jobstatus", "qdate", "owner"}  # attributes that `+Name` cannot set
_MACRO = re.compile(r"\$\((\w+)(?::([^()]*))?\)")
_LONGEST_VALUE = 100_000


def reads_stdin(args: Sequence[str]) -> bool:
    """Whether the description comes from standard input, since no file is named."""
    try:
        _, operands = condor_options("condor_submit", args, _OPTIONS)
    except (Failed, NotSimulated):
        return True  # an unknown option may be one that the scenario says to ignore
    return _file_among(operands) == "-"


def _file_among(operands: Sequence[str]) -> str:
    return next((word for word in operands if "=" not in word), "-")


def condor_submit(call: Call) -> Reply:
    options, operands = condor_options(call.name, call.args, _OPTIONS, call.ignored)
    given = dict(options)
    extra = [word for word in operands if "=" in word] + [
        values[0] for name, values in options if name == "append"
    ]
    extra += [f"batch_name = {name}" for name in given.get("batch-name", [])]
    file = _file_among(operands)
    text = call.stdin if file == "-" else call.read(file)
    if text is None:
        raise _error(f"Failed to open command file ({file}) (No such file or directory)")
    most = min(whole_number(given.get("maxjobs", [""])[0]) or MOST_JOBS, MOST_JOBS - len(call.queue.active))
    jobs: list[Job] = []
    for macros in _queued(call, "\nqueue ".join([text, *given.get("queue", [])]), extra):
        if len(jobs) >= most:
            raise _error(f"Number of submitted jobs would exceed the limit of {most}")
        numbers = dict.fromkeys(("cluster", "clusterid"), call.queue.next_id) | dict.fromkeys(
            ("process", "procid"), len(jobs)
        )
        jobs.append(_job(call, macros | {name: str(number) for name, number in numbers.items()}, len(jobs)))
    if not jobs:
        last = len(text.splitlines())
        raise Failed(
            f"\nERROR: on Line {last} of submit file: no queue statement\n"
            f"\nERROR: Failed to parse command file (line {last}).",
            output="Submitting job(s)",
        )
    call.queue.submit(*jobs)
    return _receipt(call, given, jobs)


def _error(text: str) -> Failed:
    return Failed(f"\nERROR: {text}")


def _receipt(call: Call, given: dict[str, list[str]], jobs: list[Job]) -> Reply:
    cluster = Cell("ClusterId", str(jobs[0].group))
    if "terse" in given:
        return Reply([cluster, ".0 - ", cluster, f".{len(jobs) - 1}\n"])
    if "verbose" not in given:
        return Reply(
            [f"Submitting job(s){'.' * len(jobs)}\n{len(jobs)} job(s) submitted to cluster ", cluster, ".\n"]
        )
    parts: list[Part] = ["Submitting job(s)\n"]
    for job in jobs:
        parts += (
            "\n** Proc ",
            cluster,
            f".{job.task}:\n",
            "".join(map(str, listing.long_form(job_ad(call.queue, job)))),
        )
    return Reply(parts)


def _queued(call: Call, text: str, extra: list[str]) -> Iterator[dict[str, str]]:
    """Yields the macros (the description's `key = value` settings) of each job that is queued.

    `extra` has assignments from the command line, which are applied just before each `queue` statement.
    """
    macros: dict[str, str] = {}
    # A list in parentheses may span lines, and so may any line that ends in a backslash.
    statements = re.findall(
        r"(?im)^[ \t]*(queue\b[^\n($]*\([^)]*\)|\S.*)", text.replace("\r", "").replace("\\\n", "")
    )
    for statement in statements:
        if found := re.fullmatch(r"(?is)queue(?!\s*=)(?:\s+(.*))?", statement.strip()):
            for line in extra:
                _assign(call, macros, line)
            yield from (macros | item for item in _items(call, _expand(found[1] or "", macros)))
        elif not statement.startswith("#"):
            _assign(call, macros, statement)


def _assign(call: Call, macros: dict[str, str], line: str) -> None:
    if re.match(r"(?i)\s*(if|include|else|elif|endif)\b(?!\s*=)", line):
        raise call.not_simulated("submit statement", line)
    found = re.fullmatch(r"(?s)\s*(\+?[\w.]+)\s*=(.*)", line)
    if not found:
        raise _error(f"Failed to parse command file, at: {line}")
    name = re.sub(r"(?i)^my\.", "+", found[1])
    macros[name if name.startswith("+") else name.lower()] = found[2].strip()


def _items(call: Call, text: str) -> Iterator[dict[str, str]]:
    """The macros of each job of one `queue` statement, whose `text` is `[COUNT] [NAMES in|from LIST]`."""
    found = re.fullmatch(r"(?is)([0-9]{0,9})\s*(?:([\w, ]*?)\b(in|from)\b\s*(.+))?", text.strip())
    if not found:
        raise call.not_simulated("queue statement", text)
    names = re.findall(r"\w+", (found[2] or "").lower()) or ["item"]
    rows = [""]
    if found[3]:
        inline = found[3].lower() == "in" or found[4].startswith("(")
        body = found[4].strip("()") if inline else call.read(found[4].strip())
        if body is None:
            raise _error(f"Failed to open item file {found[4]}")
        rows = re.findall(r"[^\s,]+" if found[3].lower() == "in" else r"\S.*", body)
    for position, row in enumerate(rows):
        values = dict(
            zip(
                names,
                re.split(r"\s*,\s*|\s+", row.strip(), maxsplit=len(names) - 1)
                if names[1:]
                else [row.strip()],
                strict=False,
            )
        )
        for step in range(int(found[1] or 1)):
            yield values | {"itemindex": str(position), "row": str(position), "step": str(step)}


def _expand(text: str, macros: dict[str, str]) -> str:
    for _ in range(20):  # each round expands one level of nesting
        if not _MACRO.search(text):
            return text
        if (
            len(text) + sum(len(macros.get(name.lower(), "")) for name, _ in _MACRO.findall(text))
            > _LONGEST_VALUE
        ):
            break
        text = _MACRO.sub(lambda found: macros.get(found[1].lower(), found[2] or ""), text)
    raise _error("A macro in the command file refers to itself, or is too long")


def _job(call: Call, macros: dict[str, str], process: int) -> Job:
    def get(name: str) -> str:
        return _expand(macros.get(name, ""), macros)

    if not (get("executable") or get("shell") or get("docker_image") or get("container_image")):
        raise _error("No 'executable' parameter was provided")
    folder = call.cwd / get("initialdir")
    ad: dict[str, Value] = {"Cmd": str(folder / get("executable")), "Iwd": str(folder)}
    ad |= {attribute: get(name).strip('"') for name, attribute in _COPIED.items() if name in macros}
    if get("arguments").startswith('"'):  # the new syntax has an attribute of its own
        ad["Arguments"] = ad.pop("Args")
    elif "Args" not in ad:
        ad["Arguments"] = ""
    ad["JobPrio"] = _value("priority", get("priority") or "0")
    _check_executable(call, get)
    ad |= {
        "RequestMemory": _amount(get("request_memory"), "M"),
        "RequestDisk": _amount(get("request_disk"), "K"),
    }
    # An expression is kept unevaluated, since it may name attributes that change.
    own = {name[1:]: get(name) for name in macros if name[0] == "+" and name[1:].lower() not in _RESERVED}
    for name, text in own.items():
        _value(f"+{name}", text)
    cpus = _value("request_cpus", get("request_cpus") or "1")
    config = call.queue.config
    cores = MOST_CORES if config.grants else max(node.cores for node in config.node_types)
    if not isinstance(cpus, int | float) or not 1 <= cpus <= cores:
        # The real job would wait for ever for a machine that does not exist, which nobody means to test.
        raise call.not_simulated(
            f"request_cpus, on nodes of {cores} cores ({config.key_for('cores')}),", get("request_cpus")
        )
    return Job(
        PurePath(get("executable")).name,
        Request(config.default_partition, min(int(cpus), cores), nodes=1, granted=[int(cpus)]),
        system="condor",
        details=ad | {name: classad.parse(text) for name, text in own.items()},
        work=Executable(call, get, folder),
        task=process,
        hold=SUBMITTED_ON_HOLD if get("hold").lower() == "true" else None,
    )


def _check_executable(call: Call, get: Callable[[str], str]) -> None:
    """Fails if the executable is missing.

    There is no check if it is not transferred, is in a container image, or belongs to a pilot job, whose
    executable is never run.
    """
    name = get("executable")
    is_remote = get("transfer_executable").lower() == "false" or get("docker_image") or get("container_image")
    if not name or is_remote or call.queue.config.pilot_load is not None:
        return
    if not call.queue.files.status(call.cwd / name):
        raise Failed(f"\nERROR: Executable file {name} does not exist", output="Submitting job(s)")


def _amount(text: str, unit: str) -> Value:
    """Parses an amount of memory or disk into `unit`, the unit of a bare number."""
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,6})?) *(?:([KMGT])B?)?", (text or "1").upper())
    if not found:
        return _value("request", text)
    return math.ceil(float(found[1]) * 1024.0 ** ("KMGT".index(found[2] or unit) - "KMGT".index(unit)))


def _value(name: str, text: str) -> Value:
    try:
        return classad.parse(text)({})
    except ValueError:
        raise _error(f"Parse error in expression: {name} = {text}") from None
