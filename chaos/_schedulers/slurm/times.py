"""How Slurm reads and writes dates and durations."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from chaos._schedulers.call import Call
from chaos._schedulers.time_limits import MINUTE_NS as MINUTE_NS
from chaos._schedulers.time_limits import parse_limit_ns as parse_limit_ns
from chaos._units import SECOND_NS

_UNITS_S = {"": 1, "second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
# Slurm accepts these words as times of day.
_NAMED_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_CLOCK = r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}))? ?(?P<half>[ap]m)?"
_DATES = (
    r"(?P<year>[0-9]{4})-(?P<month>[0-9]{1,2})-(?P<day>[0-9]{1,2})",
    r"(?P<month>[0-9]{2})[/.]?(?P<day>[0-9]{2})(?:[/.]?(?P<year>[0-9]{2}))?",
    r"(?P<named>today|tomorrow)",
    "",
)


def span(ns: int | None, *, short: bool = False) -> str:
    """Formats a duration as [D-]HH:MM:SS. With `short`, leading zeros go, as in squeue: 1:02:03, 2:03."""
    if ns is None:
        return "UNLIMITED"
    minutes, seconds = divmod(ns // SECOND_NS, 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 24:
        return f"{hours // 24}-{hours % 24:02}:{minutes:02}:{seconds:02}"
    if short:
        return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
    return f"{hours:02}:{minutes:02}:{seconds:02}"


def epoch_s(call: Call, time_ns: int | None) -> int:
    """Converts a time on the run's clock to Unix time. An unknown time becomes 0, as in Slurm."""
    return 0 if time_ns is None else call.queue.config.epoch_s + time_ns // SECOND_NS


def _zone(call: Call) -> tzinfo | None:
    """The caller's time zone, from its TZ variable. None stands for this machine's zone.

    Runs set TZ=UTC, so it is missing only if the caller has cleared it. A workflow's commands then use this
    machine's zone, as `date` beside them would, and a program's use UTC.
    """
    if "TZ" not in call.env:
        return None if call.queue.runs_jobs else UTC
    try:
        return UTC if call.env["TZ"] == "UTC" else ZoneInfo(call.env["TZ"].removeprefix(":"))
    except (KeyError, ValueError, OSError):
        return UTC


def _local(call: Call, time_ns: int) -> datetime:
    return datetime.fromtimestamp(epoch_s(call, time_ns), _zone(call))


def parse_moment_ns(call: Call, text: str, *, is_past: bool = False) -> int:
    """Parses a Slurm date or time into ns on the run's clock. Raises ValueError with Slurm's message.

    A time without a date, or a date without a year, means its next occurrence. With `is_past`, it means today
    or this year instead.
    """
    now, typed = _local(call, call.queue.now_ns), text.strip().lower()
    start_s = call.queue.config.epoch_s
    if found := re.fullmatch(r"now(?: ?([-+][0-9]{1,9}) ?([a-z]*))?", typed):
        if (unit_s := _UNITS_S.get((found[2] or "").removesuffix("s"))) and found[2] != "s":
            # The offset is at most 2**31 s (68 years) ahead, and goes back no further than the run's start is
            # after 1970. Otherwise the result might not convert to a date.
            return call.queue.now_ns + max(min(int(found[1] or 0) * unit_s, 2**31), -start_s) * SECOND_NS
        # In Slurm's message, `pos` is where parsing stopped. We give 4, just after "now+", and otherwise 0.
        raise ValueError(f"Invalid time specification (pos=4): {text}")
    if found := re.fullmatch(r"uts([0-9]{1,10})", typed):  # a Unix time
        return (int(found[1]) - start_s) * SECOND_NS
    typed = re.sub("|".join(_NAMED_HOURS), lambda name: f"{_NAMED_HOURS[name[0]]}:00", typed)
    found = next(filter(None, (re.fullmatch(f"{date}(?:[-t ]?{_CLOCK})?", typed) for date in _DATES)), None)
    try:
        if not found or not typed:
            raise ValueError(text)
        then = _filled_in(found.groupdict(), now, is_past)
        # Dates stop at Unix time 2**32, in 2106, so that the nanoseconds fit 64 bits.
        return (min(int(then.timestamp()), 2**32) - start_s) * SECOND_NS
    except (ValueError, OverflowError):
        raise ValueError(f"Invalid time specification (pos=0): {text}") from None


def _filled_in(parts: dict[str, str | None], now: datetime, is_past: bool) -> datetime:
    given = {name: int(part) for name, part in parts.items() if part and part.isdecimal()}
    if parts["half"]:
        given["hour"] = given["hour"] % 12 + 12 * (parts["half"] == "pm")
    then = datetime(
        # A year of two digits is in this century.
        given.get("year", now.year) + 2000 * (given.get("year", 100) < 100),
        given.get("month", now.month),
        given.get("day", now.day),
        given.get("hour", 0),
        given.get("minute", 0),
        given.get("second", 0),
        tzinfo=now.tzinfo,
    )
    if parts.get("named"):
        return then + timedelta(days=parts["named"] == "tomorrow")
    if "year" in given or is_past or then >= now:
        return then
    return then.replace(year=now.year + 1) if "day" in given else then + timedelta(days=1)


def date_line(call: Call) -> str:
    """What a long listing starts with."""
    return _local(call, call.queue.now_ns).strftime("%a %b %d %H:%M:%S %Y")


def moment(call: Call, time_ns: int | None, missing: str = "Unknown") -> str:
    """Formats a time on the run's clock as a date, in the caller's time zone and SLURM_TIME_FORMAT."""
    if time_ns is None:
        return missing
    then, pattern = _local(call, time_ns), call.env.get("SLURM_TIME_FORMAT", "")
    if pattern == "relative":
        days = (then.date() - _local(call, call.queue.now_ns).date()).days
        far = (
            f"{then.day} %b %Y" if abs(days) > 365 else "%a %H:%M" if 0 < days < 7 else f"{then.day} %b %H:%M"
        )
        pattern = {-1: "Ystday %H:%M", 0: "%H:%M:%S", 1: "Tomorr %H:%M"}.get(days, far)
    pattern = pattern.replace("%s", str(epoch_s(call, time_ns))) if "%" in pattern else "%Y-%m-%dT%H:%M:%S"
    return then.strftime(pattern.encode("ascii", "replace").decode().replace("\0", ""))
