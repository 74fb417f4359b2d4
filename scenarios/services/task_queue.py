"""An imitation of the reported symptom, and not of Celery's code.

A broker hands ten tasks, one a second, to whoever has subscribed. A worker does them.
"""

import contextlib
import os
import socket
import sys
import time


def broker() -> None:
    tasks, listener = list(range(10)), socket.create_server(("", 5672))
    while True:
        with contextlib.suppress(OSError), listener.accept()[0] as peer:
            peer.recv(99)  # the subscription
            while tasks:
                time.sleep(1)
                peer.sendall(b"%d\n" % tasks[0])
                if peer.recv(99):
                    del tasks[0]
            peer.recv(99)


def worker() -> None:
    has_subscribed = False
    while True:
        with contextlib.suppress(OSError), socket.create_connection(("broker", 5672)) as peer:
            if not has_subscribed or os.environ.get("RESUBSCRIBES"):
                peer.sendall(b"subscribe")
                has_subscribed = True
            for task in peer.makefile():
                with open("done.txt", "a") as done:
                    done.write(task)
                peer.sendall(b"done")
        time.sleep(1)


broker() if sys.argv[1] == "broker" else worker()
