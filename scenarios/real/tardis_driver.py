"""Runs TARDIS's pool of HTCondor pilots under COBalD's linear controller."""

import asyncio
from pathlib import Path

import trio
from cobald.controller.linear import LinearController
from cobald.daemon.runners.service import ServiceUnit
from cobald.decorator.standardiser import Standardiser
from tardis.resources.drone import Drone
from tardis.resources.poolfactory import create_composite_pool

from chaos import program

CORES = 8
QUOTA = CORES * program.settings.get("pilots", 20)
CONFIGURATION = {
    "BatchSystem": {
        "adapter": "HTCondor",
        "max_age": 1,
        "ratios": {"cpu": "Real(TotalSlotCpus-Cpus)/TotalSlotCpus"},
    },
    "Sites": [{"name": "Site", "adapter": "HTCondor", "quota": QUOTA}],
    "Site": {
        "max_age": 1,
        "MachineTypes": ["pilot"],
        "MachineTypeConfiguration": {"pilot": {"jdl": "pilot.jdl"}},
        "MachineMetaData": {"pilot": {"Cores": CORES, "Memory": 16, "Disk": 100}},
    },
}
Path("pilot.jdl").write_text(
    "executable = pilot.sh\nrequest_cpus = ${Cores}\nenvironment = ${Environment}\nqueue\n"
)

# COBalD runs its controllers under trio, in a thread. All that they need of trio is to sleep.
trio.sleep = asyncio.sleep
# It keeps pilots in sets, whose order would otherwise follow their addresses in memory.
Drone.__hash__ = lambda drone: hash(drone.resource_attributes.drone_uuid)


def order(service):
    return service.resource_attributes.drone_uuid if isinstance(service, Drone) else type(service).__name__


async def main():
    """Does what COBalD's daemon does: starts each new service, and dies with the first that raises."""
    pool = Standardiser(create_composite_pool(CONFIGURATION), minimum=0, maximum=QUOTA)
    controller = LinearController(pool, rate=1, interval=1)
    loop, tasks = asyncio.get_running_loop(), {}
    shut_down_at = loop.time() + program.settings.get("shut_down_after_s", float("inf"))
    while loop.time() < shut_down_at or any(isinstance(s, Drone) and not t.done() for s, t in tasks.items()):
        services = [unit.service() for unit in ServiceUnit.units()]
        for service in sorted(filter(None, services), key=order):
            if service not in tasks:
                tasks[service] = asyncio.ensure_future(service.run())
            elif tasks[service].done() and not tasks[service].cancelled():
                tasks[service].result()
        if loop.time() >= shut_down_at:
            tasks[controller].cancel()
            pool.demand = 0
        await asyncio.sleep(5)
    for service, task in tasks.items():
        if isinstance(service, Drone):
            task.result()


asyncio.run(main())
