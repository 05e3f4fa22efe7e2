"""Lengths of time, as in "36 hours" or "3 days 04:00:00"."""

import polars as pl

DAY = 86_400_000  # in milliseconds, as every duration is
YEAR = DAY * 1461 // 4
_UNITS = {
    "year": YEAR,
    "quarter": YEAR // 4,
    "month": YEAR // 12,
    "week": 7 * DAY,
    "day": DAY,
    "hour": 3_600_000,
    "minute": 60_000,
    "second": 1000,
}
_SHORT = {"y": "year", "yr": "year", "mo": "month", "w": "week", "wk": "week", "d": "day"}
_SHORT |= {"h": "hour", "hr": "hour", "min": "minute", "sec": "second"}
_SIZES = _UNITS | {short: _UNITS[word] for short, word in _SHORT.items()}
_DURATION = (
    rf"(?i)^(?:(?P<count>-?\d{{1,12}}(?:\.\d+)?)\s*(?P<unit>{'|'.join(_SIZES)})s?)?"
    r"(?:,?\s*\+?(?P<hour>\d{1,6}):(?P<minute>\d\d):(?P<second>\d\d(?:\.\d+)?))?$"
)


def milliseconds(texts: pl.Series) -> pl.Series:
    """The length that each text names, or null."""
    parts = texts.str.extract_groups(_DURATION).struct.unnest()
    size = pl.col("unit").str.to_lowercase().replace_strict(_SIZES, return_dtype=pl.Float64)
    amounts = [pl.col("count").cast(pl.Float64) * size]
    amounts += [pl.col(word).cast(pl.Float64) * _UNITS[word] for word in parts.columns[2:]]
    total = pl.when(pl.coalesce(amounts).is_not_null()).then(pl.sum_horizontal(amounts))
    return parts.select(total.round()).to_series()


def spelled(length: int) -> str:
    """A duration in the longest of days, hours, minutes and seconds that measures it."""
    word = next((w for w in ("day", "hour", "minute") if length % _UNITS[w] == 0), "second")
    return f"{length / _UNITS[word]:.15g} {word}{'s' * (length != _UNITS[word])}"
