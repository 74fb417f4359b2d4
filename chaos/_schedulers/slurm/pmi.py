"""A server for the Process Management Interface (PMI), by which one srun's MPI ranks find each other.

Like Slurm's pmi2 plug-in, it serves both versions. PMI-1, which MPICH and its relatives use, sends lines of
`key=value` pairs. PMI-2, which Slurm's libpmi2 uses, prefixes each message with its length.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from chaos._errors import HarnessError

# Sends raw bytes to one rank.
Post = Callable[[bytes], None]
# Encodes a reply, given as keyword arguments, and sends it to the rank that made the request.
Answer = Callable[..., None]
_LENGTH_DIGITS = 6  # the width of the length prefix of a PMI-2 message


class Server:
    """The PMI server of one step. `nodes` has each rank's node. `abort` is called if a rank asks to abort."""

    def __init__(self, name: str, nodes: Sequence[int], abort: Callable[[], None]) -> None:
        self._name, self._nodes, self._abort = name, nodes, abort
        self._values = {"PMI_process_mapping": _mapping(nodes), "universeSize": str(len(nodes))}
        self._unread: defaultdict[int, bytes] = defaultdict(bytes)  # by rank
        self._at_barrier: dict[int, Callable[[], None]] = {}  # by rank: how to release it
        self._on_nodes: dict[tuple[int, str], str] = {}  # by node and key
        # The ranks that wait for a key of `_on_nodes`.
        self._waiting: defaultdict[tuple[int, str], list[Answer]] = defaultdict(list)

    def hear(self, rank: int, data: bytes, post: Post) -> None:
        """Takes bytes that a rank has sent. `post` sends a reply to that rank."""
        self._unread[rank] += data
        for is_pmi1, fields in self._messages(rank):
            command = fields.get("cmd", fields.get("mcmd", ""))
            if command == "abort":
                self._abort()
            elif is_pmi1:
                self._serve_pmi1(rank, command, fields, partial(_answer_pmi1, post))
            else:
                own = {"thrid": fields["thrid"]} if "thrid" in fields else {}
                self._serve_pmi2(rank, command, fields, partial(_answer_pmi2, post, command, **own))

    def _messages(self, rank: int) -> Iterator[tuple[bool, dict[str, str]]]:
        while data := self._unread[rank]:
            if is_pmi1 := not data[:_LENGTH_DIGITS].strip().isdigit():
                start, end = 0, data.find(b"\n") + 1
            else:
                start, end = _LENGTH_DIGITS, _LENGTH_DIGITS + int(data[:_LENGTH_DIGITS])
            if not 0 < end <= len(data):
                return
            text, self._unread[rank] = data[start:end].decode("latin-1"), data[end:]
            # PMI-2 escapes a semicolon in a value by doubling it. We store it as NUL, and `_answer_pmi2`
            # restores it.
            pairs = text.split() if is_pmi1 else text.replace(";;", "\0").split(";")
            yield is_pmi1, dict(pair.partition("=")[::2] for pair in pairs)

    def _wait_for_all(self, rank: int, release: Callable[[], None]) -> None:
        self._at_barrier[rank] = release
        if len(self._at_barrier) == len(self._nodes):
            waiting, self._at_barrier = self._at_barrier, {}
            for one in waiting.values():
                one()

    def _serve_pmi1(self, rank: int, command: str, fields: dict[str, str], answer: Answer) -> None:
        match command:
            case "init":
                version = (2, 0) if fields.get("pmi_version") == "2" else (1, 1)
                answer("response_to_init", rc=0, pmi_version=version[0], pmi_subversion=version[1])
            case "get_maxes":
                answer("maxes", rc=0, kvsname_max=256, keylen_max=64, vallen_max=1024)
            case "get_appnum":
                answer("appnum", rc=0, appnum=-1)
            case "get_universe_size":
                answer("universe_size", rc=0, size=len(self._nodes))
            case "get_my_kvsname":
                answer("my_kvsname", rc=0, kvsname=self._name)
            case "put":
                self._values[fields.get("key", "")] = fields.get("value", "")
                answer("put_result", rc=0)
            case "get" if fields.get("key") in self._values:
                answer("get_result", rc=0, value=self._values[fields["key"]])
            case "get":
                answer("get_result", rc=1)
            case "barrier_in":
                self._wait_for_all(rank, partial(answer, "barrier_out", rc=0))
            case "finalize":
                answer("finalize_ack", rc=0)
            case _:
                raise _not_served(command)

    def _serve_pmi2(self, rank: int, command: str, fields: dict[str, str], answer: Answer) -> None:
        key, value = fields.get("key", ""), fields.get("value", "")
        place = self._nodes[rank], key
        match command:
            case "fullinit":
                sizes = {"pmi-version": 2, "pmi-subversion": 0, "rank": rank, "size": len(self._nodes)}
                answer(**sizes, appnum=-1, debugged="FALSE", pmiverbose="FALSE")
            case "job-getid":
                answer(jobid=self._name)
            case "kvs-put":
                self._values[key] = value
                answer()
            case "kvs-get" | "info-getjobattr":
                answer(**_found(self._values.get(key)))
            case "kvs-fence":
                self._wait_for_all(rank, answer)
            case "info-putnodeattr":
                self._on_nodes[place] = value
                answer()
                for waiting in self._waiting.pop(place, ()):
                    waiting(**_found(value))
            case "info-getnodeattr" if (
                place not in self._on_nodes and fields.get("wait", "").upper() == "TRUE"
            ):
                self._waiting[place].append(answer)
            case "info-getnodeattr":
                answer(**_found(self._on_nodes.get(place)))
            case "finalize":
                answer()
            case _:
                raise _not_served(command)


def _found(value: str | None) -> dict[str, str]:
    return {"found": "FALSE"} if value is None else {"found": "TRUE", "value": value}


def _answer_pmi1(post: Post, command: str, **fields: object) -> None:
    pairs = (f"{key}={value}" for key, value in {"cmd": command, **fields}.items())
    post(f"{' '.join(pairs)}\n".encode("latin-1"))


def _answer_pmi2(post: Post, command: str, **fields: object) -> None:
    pairs = (f"{key}={value};" for key, value in {"cmd": f"{command}-response", **fields, "rc": 0}.items())
    text = "".join(pairs).replace("\0", ";;")
    post(f"{len(text):<{_LENGTH_DIGITS}}{text}".encode("latin-1"))


def _mapping(nodes: Sequence[int]) -> str:
    """The process mapping: blocks of (first node, nodes, ranks on each), as in `(vector,(0,2,4))`."""
    numbers = {node: number for number, node in enumerate(dict.fromkeys(nodes))}
    blocks: list[list[int]] = []
    for node, ranks in itertools.groupby(nodes):
        count = len(list(ranks))
        if blocks and blocks[-1][2] == count and sum(blocks[-1][:2]) == numbers[node]:
            blocks[-1][1] += 1
        else:
            blocks.append([numbers[node], 1, count])
    return "(vector" + "".join(f",({first},{many},{each})" for first, many, each in blocks) + ")"


def _not_served(command: str) -> HarnessError:
    return HarnessError(f"srun: the PMI request {command[:40]!r} is not simulated")
