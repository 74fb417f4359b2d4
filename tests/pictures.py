"""Draws runs, and reads marks and labels back from their figures."""

import json
import re

import pytest
from support import variant
from terminal import call

from chaos._campaign.one_run import run_once
from chaos._explain.trace import Trace
from chaos._report.html.course import course
from chaos._report.wording import transcript
from chaos._runtime.supervisor.client import why_unavailable

needs_supervisor = pytest.mark.skipif(bool(why_unavailable()), reason="real code cannot run here")


def traced(made):
    return Trace(made, run_once(made, 0), for_picture=True)


def marks(figure, name):
    return [one for one in figure["data"] if one.get("name") == name]


def shapes(figure, sort):
    return [(one["x0"], one["x1"]) for one in figure["layout"]["shapes"] if one["type"] == sort]


def labels(figure):
    return [re.sub("<[^>]*>", "", one["text"]) for one in figure["layout"]["annotations"]]


def bars(figure, axis, state):
    """By lane: the start and end of each."""
    names, found = figure["layout"][axis.replace("y", "yaxis")]["ticktext"], {}
    for one in marks(figure, state):
        for row, start, length in (
            zip(one["y"], one["base"], one["x"], strict=True) if one["yaxis"] == axis else ()
        ):
            found.setdefault(names[row], []).append((round(start), round(start + length)))
    return found


def drawn(tmp_path, *arguments):
    called = call("run", *arguments, "--html", tmp_path / "r.html", "--jobs", 1)
    page = (tmp_path / "r.html").read_text("utf-8")
    return called, json.loads(re.search(r'id="figures">(.*?)</script>', page)[1])


def pictured(folder, run, fault, outputs):
    system = {"run": run, "folder": str(folder), "outputs": outputs}
    trace = traced(variant("workflow", system=system, faults={"it": fault}))
    return course(trace, 0, 1000).figure, transcript.lines(trace, 30)
