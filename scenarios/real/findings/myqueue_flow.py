"""One task for MyQueue, whose script the scenario writes."""

from myqueue.workflow import run


def workflow():
    run(script="note.sh", name="note", tmax="1h")
