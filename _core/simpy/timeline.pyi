import simpy

class Timeline:
    _processes: dict[simpy.Process, None]
    _lenders: dict[simpy.Resource, None]
