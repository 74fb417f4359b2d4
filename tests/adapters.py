"""Tells one story through each adapter of the host: a SimPy model, a plain driver and an asyncio driver.

The story: each item in turn is done at the site `work`, on a resource. The work takes 10 s, as a duration
or as a function that gives "run N" on its Nth whole run. The caller notes what it got, and when.
"""

import json
import textwrap
from typing import NamedTuple

from support import judged_run

_SHARED = """
import json
log = {"got": [], "at": [], "began": 0, "ran": 0}
def ended():
    log["ran"] += 1
    return f"run {log['ran']}"
def note(got, now, path):
    log["got"].append(got), log["at"].append(round(now, 2))
    with open(path, "w") as file:
        json.dump(log, file)
"""
_MODEL = """
from chaos.simpy import Failure
def model(env, items=None, function=None, path=None):
    work = env.site("work", main=True, payload=True, on="box")
    def step():
        log["began"] += 1
        yield env.timeout(10)
        return ended()
    log.update(got=[], at=[], began=0, ran=0)
    for item, box in items:
        try:
            got = yield work(step if function else 10, item, resource=box)
            env.done(item)
        except Failure as failure:
            got = f"{type(failure).__name__}: {failure.cause}"
            env.failed(item, failure)
        note(got, env.now, path)
"""
_DRIVER = """
import asyncio, time
from chaos import program
work = program.site("work", main=True, payload=True, on="box")
items, function, path = (program.settings[name] for name in ("items", "function", "path"))
began = time.monotonic()
{async_}def step():
    log["began"] += 1
    {sleep}(10)
    return ended()
{async_}def main():
    for item, box in items:
        try:
            got = {call}(step if function else 10, item, box)
            program.done(item)
        except program.Failure as failure:
            got = type(failure).__name__ + ": " + failure.cause
            program.failed(item, failure)
        note(got, time.monotonic() - began, path)
{start}
"""
SOURCES = {
    "simpy": _MODEL,
    "plain": _DRIVER.format(async_="", sleep="time.sleep", call="work", start="main()"),
    "asyncio": _DRIVER.format(
        async_="async ", sleep="await asyncio.sleep", call="await work.wait", start="asyncio.run(main())"
    ),
}


class Story(NamedTuple):
    got: list
    at: list
    began: int
    ran: int
    violated: list
    hits: dict


def tell(adapter, folder, items, function=True, **sections):
    """`items` are pairs of an item and its resource."""
    script, path = folder / f"story_{adapter}.py", folder / f"{adapter}.json"
    script.write_text(textwrap.dedent(_SHARED + SOURCES[adapter]))
    settings = {"items": [list(pair) for pair in items], "function": function, "path": str(path)}
    kind, code = (
        ("simpy", {"model": f"{script}:model"})
        if adapter == "simpy"
        else ("program", {"run": str(script), "writable": [str(path)]})
    )
    run = judged_run(kind, system={**code, "settings": settings}, **sections)
    return Story(**json.loads(path.read_text()), violated=run.violated, hits=run.hits)
