"""What the manual promises of the objects that our functions hand out. promised.txt pins it.

test_public.py sees only what a class declares. This looks at live objects, and at classes that users
never name. As there, lines may be added, and none may be changed or removed.
"""

import inspect
from pathlib import Path

import pytest
from programs import run_program

import chaos
import chaos.simpy
from chaos._runtime.guest.driver import Site

PROMISED = Path(__file__).with_name("promised.txt").read_text("utf-8").splitlines()
SCENARIO = """
schema = 1
system.kind = "batch"
workload.items = 2
checks."promised_code.py:Looks" = {}
"""
CODE = """
import chaos
class Looks(chaos.Check):
    def judge(self, run, baseline):
        return " ".join(dir(run))
def probe(call):
    return " ".join(dir(call))
"""


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """Each by its name in promised.txt. One that lives only during a call is given as its members' names."""
    folder = tmp_path_factory.mktemp("promised")
    (folder / "promised_code.py").write_text(CODE)
    (folder / "scenario.toml").write_text(SCENARIO)
    result = chaos.run(folder / "scenario.toml")
    (variant,) = result.variants.values()
    commands = {"commands": [f"{folder}/promised_code.py:probe"]}
    env = chaos.simpy.Environment()
    return {
        "result": result,
        "variant": variant,
        "run": variant.runs[0],
        "checked run": variant.runs[0].evidence["Looks"].split(),
        "call": run_program(folder, "print(out('probe'))", system=commands)[1].split(),
        "driver site": Site("any"),
        "item": env.workload[0],
        "failure": chaos.simpy.Failure(),
    }


@pytest.mark.parametrize("line", PROMISED)
def test_it_is_still_there(objects, line):
    owner, member = line.split(": ")
    name, _, parameters = member.rstrip(")").partition("(")
    thing = objects[owner]
    assert name in (thing if type(thing) is list else dir(thing))
    if parameters:
        promised = parameters.split(", ")
        assert list(inspect.signature(getattr(thing, name)).parameters)[: len(promised)] == promised


def test_a_models_site_takes_its_arguments_by_place_and_by_name():
    """It is compiled, and so has no signature to look at."""
    env, effects = chaos.simpy.Environment(), []
    site = env.site("any", on="box")
    by_place = site(2, "a")
    by_name = site(work=3, item="b", resource="x", value="got", apply=lambda: effects.append(env.now))
    env.run()
    assert (by_place.ok, by_name.value, effects) == (True, "got", [3])
