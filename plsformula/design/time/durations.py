"""Lengths of time, as a formula gives them ("30min") and as a sentence does ("30 minutes")."""

import re

#: The units from the largest down: each one's symbol in a formula, its word, and its seconds.
_UNITS = (("d", "day", 86_400), ("h", "hour", 3600), ("min", "minute", 60), ("s", "second", 1))
#: The seconds in each unit, under every spelling that is accepted.
_SECONDS_IN = {
    **{spelling: seconds for *spellings, seconds in _UNITS for spelling in spellings},
    "hr": 3600,
    "m": 60,
    "sec": 1,
}
#: A number and its unit.
_PART = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]+)\s*")
#: The steps, in seconds, that people choose for a log or a grid of lags.
_ROUND_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(3600 * hours for hours in (1, 2, 4, 6, 12)),
)
#: A sentence keeps to a smaller unit until it would take more than this many of the next.
_MAX_OF_NEXT_UNIT = 2


def parse_duration(text: str) -> int:
    """Return the whole seconds in a text such as "90min" or "1h 30min", or raise ValueError."""
    text = text.lower()
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text):
        raise ValueError(text)
    seconds = 0.0
    for number, unit in parts:
        seconds_in_unit = _SECONDS_IN.get(unit) or _SECONDS_IN.get(unit.removesuffix("s"))
        if seconds_in_unit is None or unit == "ms":
            raise ValueError(text)
        seconds += float(number) * seconds_in_unit
    if abs(seconds - round(seconds)) > 1e-6:
        raise ValueError(text)
    return round(seconds)


def duration_in_formula(seconds: int) -> str:
    """Write a duration in the largest unit that gives a whole number: "90min" or "2h"."""
    if seconds == 0:
        return "0min"
    return next(f"{seconds // size}{symbol}" for symbol, _, size in _UNITS if seconds % size == 0)


def unit_for(seconds: float) -> tuple[str, int]:
    """Return the word for the unit in which to speak of durations up to this one, and its size."""
    for _, word, size in _UNITS:
        if seconds > _MAX_OF_NEXT_UNIT * size:
            return word, size
    return "second", 1


def durations_in_words(shortest: float, longest: float) -> str:
    """Write a range of seconds as "30 to 90 minutes" or, if the ends are equal, as "1 hour"."""
    word, size = unit_for(longest)
    for _, whole_word, whole_size in _UNITS:
        if shortest == longest and longest % whole_size == 0:
            word, size = whole_word, whole_size
            break
    counts = dict.fromkeys(f"{seconds / size:.4g}" for seconds in (shortest, longest))
    plural = "" if list(counts) == ["1"] else "s"
    return f"{' to '.join(counts)} {word}{plural}"


def round_step(seconds: float) -> int:
    """Return the shortest round step, such as 10 minutes or 3 days, of at least these seconds."""
    day = _SECONDS_IN["day"]
    whole_days = day * -int(-seconds // day)
    return next((step for step in _ROUND_STEPS if step >= seconds), whole_days)
