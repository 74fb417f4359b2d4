"""Places the components of a Slurm heterogeneous job, which start together on separate nodes."""

from collections.abc import Callable, Sequence

from chaos._schedulers.jobs import Job, Request


def separate_nodes(
    components: Sequence[Job], fit: Callable[[Request], dict[int, int] | None]
) -> dict[Job, frozenset[int]] | None:
    """Disjoint nodes for each component, or None if one does not fit. The most constrained choose first."""
    taken: frozenset[int] = frozenset()
    chosen = {}
    for job in sorted(components, key=lambda job: len(job.request.usable_nodes)):
        if not (places := fit(job.request._replace(allowed=job.request.usable_nodes - taken))):
            return None
        chosen[job] = frozenset(places)
        taken |= chosen[job]
    return chosen
