import os
import signal

from hypothesis import HealthCheck, settings

_COMMON = {
    "deadline": None,
    "derandomize": True,
    "database": None,
    "suppress_health_check": list(HealthCheck),
}
settings.register_profile("quick", max_examples=60, **_COMMON)
settings.register_profile("long", max_examples=3000, **_COMMON)
settings.load_profile(os.environ.get("CHAOS_SIM_FUZZ", "quick"))

# Under `nohup make test &` these signals are ignored, and the programs that tests start would inherit that
# and wait for them for ever. A handler is not inherited.
for number, handler in (
    (signal.SIGHUP, lambda *_: None),
    (signal.SIGQUIT, lambda *_: None),
    (signal.SIGINT, signal.default_int_handler),
):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, handler)
