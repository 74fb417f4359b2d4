# To a type checker, each class is the class of SimPy's that it stands for.
from simpy.events import Initialize as Initialize
from simpy.events import Interruption as Interruption
from simpy.events import Process as Process
