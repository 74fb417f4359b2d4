"""SimPy's hot classes, compiled.

Each public class here is a subclass of its namesake in SimPy, and keeps that class's attributes in C fields.
What is not compiled is inherited, and works on those fields by their SimPy names. Compiled code takes its
short cuts only on objects whose classes nobody has changed; for any other it calls SimPy's own code.

roles      decides which objects are safe for the short cuts
timeline   the clock and the pending events
events     events, timeouts and conditions
processes  processes and interrupts
resources  resources, stores and containers
agenda     interleaves SimPy's events with the kernel's
operations a model's sites, and its operations as events
stepper    the environment: `step`, `run`, and the methods that make events
"""
