"""The cores and GPUs that jobs hold, as the scheduler's commands show them."""

import itertools
from collections.abc import Iterable, Mapping

from chaos._schedulers.configuration import Configuration
from chaos._schedulers.jobs import JobAttempt, Request


class Occupancy:
    """Tracks free cores and GPUs.

    The cluster model chooses a job's nodes. This class adds any made-up nodes that the job is told it has
    (see `Request.granted`), and chooses which GPUs it gets on each.
    """

    def __init__(self, config: Configuration) -> None:
        self._config = config
        self.free = [node.cores for node in config.nodes]
        self._gpus_taken: set[tuple[int, int]] = set()  # node and number

    def take(self, attempt: JobAttempt, request: Request, held: Mapping[int, int]) -> None:
        """Records that the attempt has started on `held` (processors by node), and assigns its GPUs."""
        nodes = itertools.chain(held, itertools.count(len(self._config.nodes)))
        attempt.held, attempt.places = held, dict(zip(nodes, request.granted, strict=False)) or held
        attempt.gpus = self._take_gpus(request, attempt.places)
        for node, count in held.items():
            self.free[node] -= count

    def release(self, attempt: JobAttempt) -> None:
        for node, count in attempt.held.items():
            self.free[node] += count
        self._gpus_taken -= {(node, number) for node, numbers in attempt.gpus.items() for number in numbers}

    def _take_gpus(self, request: Request, nodes: Iterable[int]) -> dict[int, list[int]]:
        nodes = list(nodes) if request.gpus else []
        taken, left = {}, request.gpus_in_all or request.gpus * len(nodes)
        for place, node in enumerate(nodes):
            count = -(-left // (len(nodes) - place))  # an even share of what is left, rounded up
            left -= count
            # An exclusive job gets all of the node's GPUs.
            count = max(count, len(self._config.node(node).gpus) * request.is_exclusive)
            free = (number for number in itertools.count() if (node, number) not in self._gpus_taken)
            taken[node] = list(itertools.islice(free, count))
            self._gpus_taken |= {(node, number) for number in taken[node]}
        return taken
