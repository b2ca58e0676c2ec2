"""Turns a scenario's relative seconds into dates."""

from datetime import UTC, datetime, timedelta, timezone

from .model import Scenario, stream

ZONES = (("UTC", 0), ("CET", 60), ("EST", -300), ("IST", 330), ("JST", 540), ("PST", -480), ("-03", -180))
# Not a whole number of minutes, so that a shifted case falls differently into any time buckets.
SHIFT = timedelta(days=37, hours=5, minutes=13, seconds=7)


class Clock:
    def __init__(self, scenario: Scenario, shift_clock: bool, shift_zone: bool) -> None:
        rng = stream(scenario.seed, "clock")
        zones = [timezone(timedelta(minutes=minutes), name) for name, minutes in ZONES]
        home = rng.randrange(len(zones))
        midnight = datetime(2025, 1, 6, tzinfo=zones[home]) + timedelta(days=rng.randrange(500))
        start = midnight + timedelta(seconds=int(scenario.start_hour * 3600))
        self._utc = (start + SHIFT if shift_clock else start).astimezone(UTC)
        self._local = self._utc.astimezone(zones[(home + 3 * shift_zone) % len(zones)])

    def local(self, at: float) -> datetime:
        return self._local + timedelta(seconds=at)

    def utc(self, at: float) -> datetime:
        return self._utc + timedelta(seconds=at)

    def iso(self, at: float, timespec: str = "milliseconds") -> str:
        return self.local(at).isoformat(timespec=timespec)

    def zulu(self, at: float, timespec: str = "milliseconds") -> str:
        return self.utc(at).isoformat(timespec=timespec).replace("+00:00", "Z")

    def plain(self, at: float) -> str:
        """Local time with milliseconds and no offset."""
        return self.iso(at)[:23].replace("T", " ")

    def git(self, at: float) -> str:
        moment = self.local(int(at))
        return f"{int(moment.timestamp())} {moment:%z}"
