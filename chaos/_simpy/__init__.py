"""The user's own SimPy model as a system. Its compiled classes are in _core/simpy/.

kind         reads `[system]`, and runs the model for a scenario
environment  what the model is given
adapter      joins the environment to the host for users' code
progress     tells a long wait from a livelock
ending       tells a deadlock or a leak from a clean end

Nothing is imported here, so that `import chaos.simpy` stays quick.
"""
