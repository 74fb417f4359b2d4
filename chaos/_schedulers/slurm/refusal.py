"""The exception for a request that slurmctld rejects. Each command adds its own prefix to the message."""

ALREADY_DONE = "Job/step already completing or completed"
INVALID_ID = "Invalid job id specified"


class Refused(Exception):
    """The controller rejects a request. The exception's text is Slurm's error message.

    `detail` is an extra line that Slurm prints before that message. `note` is not Slurm's: it tells the
    scenario's author which setting caused the rejection.
    """

    def __init__(self, cause: str, detail: str = "", *, note: str = "") -> None:
        super().__init__(cause)
        self.detail, self.note = detail, note
