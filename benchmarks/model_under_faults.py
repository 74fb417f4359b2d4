"""A SimPy model with sites, faults and `retry`. As a script, it times one run on the chaos-sim at hand."""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

import simpy

import chaos

SCENARIO = """
schema = 1
system = {{ kind = "simpy", model = "{file}:shop", settings.orders = {orders} }}
faults.busy = {{ site = "reserve", effect = "fail", rate = 0.1 }}
faults.declined = {{ site = "pay", effect = "fail", rate = 0.1 }}
policies.reserve = [{{ kind = "retry", attempts = 20 }}]
policies.pay = [{{ kind = "retry", attempts = 20 }}]
"""


def shop(env, orders=100):
    """Each order waits for one of 100 tills, reserves its goods and pays."""
    rng, tills = random.Random(1), simpy.Resource(env, 100)
    reserve, pay = env.site("reserve"), env.site("pay", main=True)

    def customer(order):
        env.owe(order)
        with tills.request() as turn:
            yield turn
            yield reserve(0.1, order)
            yield pay(rng.expovariate(1), order)
        env.done(order)

    def arrivals():
        for order in range(orders):
            yield env.timeout(rng.expovariate(50))
            env.process(customer(order))

    env.process(arrivals())


def timed(orders):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shop.toml")
        path.write_text(SCENARIO.format(file=Path(__file__).resolve().as_posix(), orders=orders))
        scenario = chaos.load(path)
        start = time.process_time()
        result = chaos.run(scenario)
        seconds = time.process_time() - start
    (run,) = result.variants["default"].runs
    return {"seconds": seconds, "violated": run.violated, "metrics": run.metrics, "from": chaos.__file__}


if __name__ == "__main__":
    timed(100)  # the imports are not timed
    print(json.dumps(timed(int(sys.argv[1]))))
