"""Three independent targets for gwf. Each appends, so that a second run of one would show."""

from gwf import Workflow

gwf = Workflow()
for name in "abc":
    gwf.target(name, inputs=[], outputs=[f"{name}.txt"]) << f"echo {name} >> {name}.txt"
