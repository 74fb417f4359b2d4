"""Ordinary SimPy models. Each is given the module and an environment, and returns figures to compare."""

import random


def queueing(simpy, env, customers):
    """M/M/100 at 90% load, with a process for each customer."""
    rng, servers, waits = random.Random(1), simpy.Resource(env, 100), []

    def customer():
        start = env.now
        with servers.request() as turn:
            yield turn
            waits.append(env.now - start)
            yield env.timeout(rng.expovariate(1))

    def arrivals():
        for _ in range(customers):
            yield env.timeout(rng.expovariate(90))
            env.process(customer())

    env.process(arrivals())
    env.run()
    return env.now, sum(waits)


def timers(simpy, env, timeouts):
    """A thousand processes that only sleep."""
    rng = random.Random(1)

    def sleeper():
        for _ in range(timeouts // 1000):
            yield env.timeout(rng.random())

    for _ in range(1000):
        env.process(sleeper())
    env.run()
    return env.now


def assembly(simpy, env, parts):
    """Three stations with stores between them. Each part uses some paint from a container."""
    rng, paint = random.Random(1), simpy.Container(env, 50, 50)
    stores = [simpy.Store(env, 5), simpy.Store(env, 5), simpy.Store(env, 5), simpy.Store(env)]

    def supplier():
        for part in range(parts):
            yield stores[0].put(part)
            yield paint.put(3)

    def station(source, target):
        while True:
            part = yield source.get()
            yield paint.get(1)
            yield env.timeout(rng.random())
            yield target.put(part)

    env.process(supplier())
    for place in range(3):
        env.process(station(stores[place], stores[place + 1]))
    env.run()
    return env.now, stores[3].items


def triage(simpy, env, patients):
    """Patients wait by priority and leave if it takes too long. An urgent one interrupts another's care."""
    rng, doctors = random.Random(1), simpy.PreemptiveResource(env, 5)
    fates = {"treated": 0, "left": 0, "interrupted": 0}

    def patient(priority):
        with doctors.request(priority, preempt=priority == 0) as turn:
            try:
                if turn in (yield turn | env.timeout(2)):
                    yield env.timeout(rng.expovariate(1))
                    fates["treated"] += 1
                else:
                    fates["left"] += 1
            except simpy.Interrupt:
                fates["interrupted"] += 1

    def arrivals():
        for number in range(patients):
            yield env.timeout(rng.expovariate(5))
            env.process(patient(number % 10))

    env.process(arrivals())
    env.run()
    return env.now, fates
