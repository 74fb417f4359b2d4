"""Runs programs.py on real sockets, and writes what each half saw to answers.json. It needs root.

Each case gets three network namespaces: the client, the server, and a router whose nftables make the faults.
The cases run side by side, for as long as the longest: 17 minutes. Arguments name the cases to run again.
"""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from programs import CASES, FIRST_CLIENT_PORT

HERE = Path(__file__).parent
ANSWERS = HERE / "answers.json"
CLIENT, SERVER = "10.0.1.2", "10.0.2.2"


class Machine:
    """A network namespace, which lasts as long as the process that holds it."""

    def __init__(self):
        line = ["unshare", "--net", "sh", "-c", "ip link set lo up; echo; exec cat"]
        self.holder = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.holder.stdout.readline()
        self.inside = ["nsenter", "--net", "--target", str(self.holder.pid)]

    def do(self, line):
        subprocess.run([*self.inside, "sh", "-ec", line], check=True, stdout=subprocess.DEVNULL)


def wire(router, machine, number):
    router.do(
        f"ip link add to{number} type veth peer name eth0 netns {machine.holder.pid}\n"
        f"ip addr add 10.0.{number}.1/24 dev to{number}; ip link set to{number} up"
    )
    machine.do(
        f"ip addr add 10.0.{number}.2/24 dev eth0; ip link set eth0 up\n"
        f"ip route add default via 10.0.{number}.1"
    )


def plan_for(fault, router, machine, server):
    """Pairs of a time and what to do then."""
    if not fault:
        return []
    (begins, ends), effect = fault["during"], fault["effect"]

    def rule(text):
        return lambda: router.do(f"nft add rule ip faults passing {text}")

    def heal():
        router.do("nft flush chain ip faults passing")

    def cut_power():
        rule("drop")(), server.kill(), server.wait(), machine.do("ss --kill --tcp state all")

    if effect == "power-loss":
        return [(begins, cut_power), (begins + fault.get("repair", 9999), heal)]
    if fault.get("site") == "service":
        first, last = (signal.SIGSTOP, signal.SIGCONT) if effect == "hang" else (signal.SIGKILL, 0)
        return [(begins, lambda: server.send_signal(first)), (ends, lambda: server.send_signal(last))]
    if effect == "hang":
        return [(begins, rule(f"tcp {end} {FIRST_CLIENT_PORT} drop")) for end in ("sport", "dport")]
    one_way = f"ip saddr {SERVER} " * fault.get("one_way", False)
    return [
        (begins, rule(one_way + ("drop" if effect == "drop" else "meta l4proto tcp reject with tcp reset"))),
        (ends, heal),
    ]


def record(name, turn):
    time.sleep(turn * 0.4)
    _, lasts, fault = CASES[name]
    machines = client, router, server = Machine(), Machine(), Machine()
    wire(router, client, 1), wire(router, server, 2)
    router.do(
        "echo 1 > /proc/sys/net/ipv4/ip_forward\n"
        "nft 'add table ip faults; add chain ip faults passing { type filter hook forward priority 0; }'"
    )
    start = time.time() + 5  # for the programs to load, on a busy machine
    halves = {
        role: subprocess.Popen(
            [*machine.inside, sys.executable, "-S", HERE / "programs.py", name, role, SERVER, str(start)],
            stdout=subprocess.PIPE,
        )
        for role, machine in (("client", client), ("server", server))
    }
    for second, action in plan_for(fault, router, server, halves["server"]):
        if second < lasts:
            time.sleep(max(start + second - time.time(), 0))
            action()
    time.sleep(max(start + lasts + 0.5 - time.time(), 0))
    for process in (*halves.values(), *(machine.holder for machine in machines)):
        process.kill()
    seen = {
        role: [json.loads(line) for line in half.communicate()[0].splitlines()]
        for role, half in halves.items()
    }
    return name, {role: [line for line in lines if line[0] < lasts - 0.1] for role, lines in seen.items()}


if __name__ == "__main__":
    names = sys.argv[1:] or list(CASES)
    with ThreadPoolExecutor(len(names)) as pool:
        found = dict(pool.map(record, names, range(len(names))))
    answers = (json.loads(ANSWERS.read_text()) if ANSWERS.exists() else {}) | found
    answers = {"Linux": os.uname().release.split("-")[0]} | {
        name: answers[name] for name in CASES if name in answers
    }
    ANSWERS.write_text(
        "{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in answers.items()) + "\n}\n"
    )
