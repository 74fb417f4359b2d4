"""One function, run as a job by Nipype."""

import os

from nipype import Function, Node, Workflow


def answer(path):
    with open(path, "w") as file:
        print(2**10, file=file)


node = Node(Function(function=answer), name="answer")
node.inputs.path = os.path.abspath("answer.txt")
flow = Workflow("flow", base_dir=os.getcwd())
flow.config["execution"]["poll_sleep_duration"] = 60
flow.add_nodes([node])
flow.run(plugin="SLURM")
