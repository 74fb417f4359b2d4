"""The controller's refusal of a request. Each command puts it in words of its own."""

ALREADY_DONE = "Job/step already completing or completed"
INVALID_ID = "Invalid job id specified"


class Refused(Exception):
    """The controller refuses a request. The exception's text is the cause.

    `detail` is a line that the controller sends before the cause. `note` is ours, for the scenario's author:
    the setting that has caused the refusal.
    """

    def __init__(self, cause: str, detail: str = "", *, note: str = "") -> None:
        super().__init__(cause)
        self.detail, self.note = detail, note
