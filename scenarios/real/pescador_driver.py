"""Draws training windows from forty tracks through pescador's StochasticMux."""

import numpy as np
import pescador

from chaos import program

WINDOW = 128
open_track = program.site("open", payload=True, on="source")


def windows(track):
    frames = open_track(lambda: 10_000, resource=track)
    while frames:
        yield np.random.randint(WINDOW, frames)  # where a window ends


def named(track):
    """Our wrapper: says which source failed, and lets the others carry on."""
    try:
        yield from windows(track)
    except ValueError as error:
        program.owe(track)
        program.failed(track, f"open: {track} was left out: {error}")


sampler = named if program.settings.get("wrapper") else windows
streamers = [pescador.Streamer(sampler, f"track-{number:02}") for number in range(40)]
if program.settings.get("mux") == "round-robin":
    mux = pescador.RoundRobinMux(streamers, mode="cycle")
else:
    mux = pescador.StochasticMux(streamers, n_active=8, rate=8)
program.metric("samples", sum(1 for _ in mux.iterate(max_iter=2000)))
