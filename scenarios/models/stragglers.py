"""A request asks many servers at once, and is answered when the last of them has replied."""

from chaos.simpy import Environment


def model(env: Environment, fan_out: int = 100, lookup: float = 0.01, slow: float = 0.5) -> None:
    ask = env.site("leaf")
    latencies = []
    lookups = 0

    def serve(request):
        chance = env.random("lookup", request)  # this request's own draws, whatever the others do

        def look_up():
            """Called for each attempt, so a hedge is counted, and has its own luck."""
            nonlocal lookups
            lookups += 1
            return env.timeout(chance.expovariate(1 / lookup))

        start = env.now
        yield env.all_of([ask(look_up, request) for _ in range(fan_out)])
        latencies.append(env.now - start)
        env.done(request)

    def arrivals():
        for request in env.workload:
            yield env.timeout(max(request.arrival - env.now, 0))
            env.process(serve(request))

    env.process(arrivals())
    env.metric("slow_share", lambda: sum(latency > slow for latency in latencies) / len(latencies))
    env.metric("mean_latency_s", lambda: sum(latencies) / len(latencies))
    env.metric("extra_load", lambda: lookups / (fan_out * len(env.workload)) - 1)
