from chaos._core.simpy.agenda import Agenda
from chaos._core.simpy.timeline import Timeline

class Stepper(Timeline):
    _agenda: Agenda | None
    def __init__(self, initial_time: float = 0) -> None: ...
