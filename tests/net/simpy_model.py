"""The SimPy model that the fuzzer runs: each item is worked on, on one of the servers, and then logged."""

from chaos.simpy import Isolated


def model(env, servers=2):
    work, log = env.site("work", main=True, on="server"), env.site("log")
    for server in range(servers):
        env.resource("server", server)

    def job(item):
        yield env.timeout(item.arrival)
        try:
            yield work(item.duration, item, resource=item.id % servers)
        except Isolated:
            return
        env.done(item)
        yield log(0)

    for item in env.workload:
        env.process(job(item))
