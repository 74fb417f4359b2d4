# To a type checker, each class is the class of SimPy's that it stands for.
from simpy.events import AllOf as AllOf
from simpy.events import AnyOf as AnyOf
from simpy.events import Condition as Condition
from simpy.events import Event as Event
from simpy.events import Timeout as Timeout
