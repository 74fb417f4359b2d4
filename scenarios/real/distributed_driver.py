"""Runs tasks on a Dask scheduler and workers in one process, under a performance report."""

import asyncio
from types import SimpleNamespace

import distributed
from distributed import Client, Scheduler, Worker, get_worker, performance_report

from chaos import program

# Dask finds its own address by connecting a socket toward a public one. Answer before it asks.
distributed.utils._get_ip = lambda host, port, family: "127.0.0.1"
# Its in-process addresses hold the process id, and it keeps workers in sets by address.
distributed.comm.inproc.os = SimpleNamespace(getpid=lambda: 1)
LOCAL = {"protocol": "inproc", "dashboard_address": "127.0.0.1:0", "dashboard": False}
TASKS = [f"task-{number}" for number in range(program.settings.get("tasks", 12))]
task = program.site("task", main=True, on="worker")


async def work(name):
    """Only `async def` tasks take virtual time. The others run in threads."""
    worker = get_worker()
    try:
        await task.wait(10, item=name, resource=worker.name)
    except program.Failure as failure:
        if "crashed" not in failure.cause:
            raise
        worker.batched_stream.abort()  # to the scheduler, this is a process that died
        await asyncio.Event().wait()


async def keep_alive(scheduler, slot):
    """As a nanny does, replace each worker that dies."""
    for generation in range(1000):
        async with Worker(scheduler.address, nthreads=1, name=f"w{slot}.{generation}", **LOCAL) as worker:
            await worker.finished()


async def compute(client):
    program.owe(*TASKS)
    futures = {name: client.submit(work, name, key=name) for name in TASKS}
    for name, future in futures.items():
        try:
            await future
            program.done(name)
        except Exception as error:
            program.failed(name, f"{type(error).__name__}: {error}")


async def main():
    async with Scheduler(**LOCAL) as scheduler, Client(scheduler.address, asynchronous=True) as client:
        nannies = [asyncio.ensure_future(keep_alive(scheduler, slot)) for slot in range(2)]
        try:
            async with performance_report("report.html"):
                await compute(client)
        finally:
            for nanny in nannies:
                nanny.cancel()
            await asyncio.wait(nannies)


asyncio.run(main())
