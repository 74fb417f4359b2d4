"""What ReFrame runs besides Slurm's commands."""


def build(call):
    """A test's build script. It succeeds unless a fault says otherwise."""


def git(call):
    """Asked for the commit of ReFrame's own folder."""
    return 128, "", "fatal: not a git repository\n"
