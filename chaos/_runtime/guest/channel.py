"""Passes messages between a user's process and the simulator, through the supervisor.

The supervisor intercepts reads and writes on a range of descriptors that no real file can have. Each stands
for a mailbox: a write goes to the simulator, and a read waits for a message that the simulator posts there.
Each message is a line of JSON. Those to the simulator are a list of a verb and its arguments.
"""

from __future__ import annotations

import errno
import itertools
import json
import os
from typing import Any

FIRST_FD = 2**30  # mailbox 0; Linux never hands out a descriptor this high
# Mailboxes with a fixed use: a driver's messages, the launcher's, the text of a stack dump, MPI's
# start-up, and users' own commands.
DRIVER, LAUNCHER, STACK_DUMP, PMI, FUNCTIONS = range(5)
_numbers = itertools.count()


def new_mailbox() -> int:
    """A mailbox after the fixed ones. The numbers wrap, so that its descriptor always fits a C int."""
    return FUNCTIONS + 1 + next(_numbers) % 2**29


def send(verb: str, *args: Any, mailbox: int = DRIVER) -> None:
    try:
        os.write(FIRST_FD + mailbox, json.dumps([verb, *args]).encode() + b"\n")
    except OSError as error:
        if error.errno != errno.EBADF:
            raise
        raise RuntimeError("chaos.program works only in a program or workflow that a scenario runs") from None


def receive(mailbox: int) -> list[Any]:
    """Waits for at least one message, and returns all that are there."""
    data = bytearray()
    while not data.endswith(b"\n"):
        data += os.read(FIRST_FD + mailbox, 2**16)
    return [json.loads(line) for line in data.splitlines()]


def ask(verb: str, *args: Any, mailbox: int = DRIVER) -> Any:
    """Sends a message whose first argument is a mailbox for the answer, and returns that answer."""
    reply_to = new_mailbox()
    send(verb, reply_to, *args, mailbox=mailbox)
    return receive(reply_to)[0]
