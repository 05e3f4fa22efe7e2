"""What a log's period column says: whole numbers, or dates in their common spellings."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from restive._data.columns.durations import DAY, spelled
from restive._data.formats.table import Column, Table
from restive._runtime import limits
from restive._runtime.arrays import Ints
from restive._runtime.errors import InputError
from restive._runtime.pieces import gathered
from restive._runtime.wording import quoted

Style = Literal["number", "duration", "day", "week", "month", "quarter"]
Measure = Literal["number", "duration", "day", "month"]

EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_CLOCK = (
    r"(?i)(?:t|:|,?\s+)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?\s?m\.?)?\s*(?:z|utc|[a-z]{2,3}t)?"
    r"\s*(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)
_AFTER_DATE = rf"{_CLOCK}|/\d{{4}}-\d\d-\d\d$"  # or the end of a week, as pandas writes it
_BEFORE_DATE = (
    r"^((mon|tue|wed|thu|fri|sat|sun)[a-z]*|w/[ce]|week (of|ending|starting|commencing))\b"
)
_SHORT_DATE = r"^([0-9]{2})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})$"
_COUNTER = r"(?i)^(week|wk|w|day|d|month|m|year|period|p|t|step|round|wave)[\s_]*(\d+)$"


@dataclass(frozen=True, eq=False)
class Moments:
    """When each row is.

    Attributes:
        values: [rows], the number in `ticks`, a duration in milliseconds, or days since 1970 to
            the start of the period.
        style: What the column names.
        is_compact: Whether weeks or months were written as one number, such as 202401.
        ticks: How many of the values make 1, where the numbers have decimals.
    """

    values: Ints
    style: Style
    is_compact: bool = False
    ticks: int = 1

    def written(self, value: int) -> str:
        """A value in the standard spelling of this style."""
        if self.style == "number":
            return str(value) if self.ticks == 1 else f"{value / self.ticks:.15g}"
        if self.style == "duration":
            return f"{value / DAY:.8g} days" if value % 60_000 else spelled(value)
        day = date.fromordinal(value + EPOCH)
        year, week, _ = day.isocalendar()
        text = {
            "day": day.isoformat(),
            "week": f"{year}-W{week:02}",
            "month": f"{day.year}-{day.month:02}",
            "quarter": f"{day.year}-Q{(day.month + 2) // 3}",
        }[self.style]
        return re.sub(r"\D", "", text) if self.is_compact else text

    def as_series(self) -> pl.Series:
        """The values as numbers, as dates, or in the spelling of longer periods."""
        values = pl.Series(self.values)
        if self.ticks > 1:
            return values / self.ticks
        if self.style == "duration":
            return values.cast(pl.Duration("ms"))
        if self.style in ("number", "day"):
            return values if self.style == "number" else values.cast(pl.Date)
        return values.replace_strict({value: self.written(value) for value in values.unique()})


class _Convention(NamedTuple):
    """How to read the spellings that have two meanings."""

    day_first: bool
    numbered: Style  # what 2024-05 counts


def read_moments(table: Table, day_first: bool | None, measure: Measure | None) -> Moments:
    """Read the period column. The `measure` of a given step settles what 202405 counts."""
    counts_weeks = measure == "day"
    column = table.column("period").without_missing()
    table.refuse(column.codes < 0, "the period is blank. Fill it in, or remove the row.")
    texts = column.texts.str.normalize("NFKC")
    numbers = (
        texts.str.replace(_COUNTER, "$2")
        .str.replace(r",0{1,2}$", "")
        .cast(pl.Float64, strict=False)
    )
    is_whole = ((numbers == numbers.round()) & (numbers.abs() < 2**53)).fill_null(False)
    if is_whole.all():
        whole = numbers.cast(pl.Int64)
        style = "number" if measure == "number" else _compact_style(whole.to_numpy(), counts_weeks)
        if style == "number":
            return Moments(gathered(whole.to_numpy(), column.codes), style)
        column = column.rewritten(whole.cast(pl.String).str.replace(r"^(\d{4})(\d\d?)$", "$1-$2"))
        values, _ = _read_dates(table, "period", column, [_Convention(True, style)])
        return Moments(values, style, is_compact=style != "day")

    is_mostly_whole = is_whole.to_numpy().take(column.codes).mean() > 0.5
    if is_mostly_whole or (is_whole.any() and not numbers.has_nulls()):
        raise _unreadable(table, "period", column, int(is_whole.not_().arg_true()[0]))
    return _spelled_dates(table, "period", column, day_first, counts_weeks)


def read_days(table: Table, role: str, day_first: bool | None) -> Ints:
    """Days since 1970, from a column of dates with no blanks."""
    return _spelled_dates(table, role, table.column(role), day_first, counts_weeks=False).values


def _spelled_dates(
    table: Table, role: str, column: Column, day_first: bool | None, counts_weeks: bool
) -> Moments:
    column = column.rewritten(column.texts.str.normalize("NFKC").str.replace(_AFTER_DATE, ""))
    if day_first is None:
        _refuse_year_first(table, role, column)
    # Dates with points, as in 04.03.2024, put the day first wherever they are used.
    if day_first is None and column.texts.str.contains(r"^\d\d?\.").all():
        day_first = True
    past_december = column.texts.str.contains(r"^\d{4}\D(1[3-9]|[2-5]\d)$")
    weekly = counts_weeks or past_december.sum() > 1
    orders = [True, False] if day_first is None else [day_first]
    conventions = [_Convention(order, "week" if weekly else "month") for order in orders]
    return Moments(*_read_dates(table, role, column, conventions))


def read_clock(table: Table) -> tuple[Ints, Ints]:
    """Each row's time of day and its zone's offset, in microseconds. 0 where none is given."""
    column = table.column("period")
    parts = column.texts.str.normalize("NFKC").str.extract_groups(_CLOCK).struct.unnest()

    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = (
        pl.when(half.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * (half == "p"))
    )
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = parts.select(
        clock=3600 * hour + 60 * part("minute") + part("second"),
        offset=sign * (3600 * part("hours") + 60 * part("minutes")),
    )
    clock, offset = (seconds.to_numpy().T * 1e6).round().astype(np.int64)
    return gathered(clock, column.codes), gathered(offset, column.codes)


def names_period(text: str) -> bool:
    """Whether a column's name could be a period."""
    text = re.sub(_AFTER_DATE, "", unicodedata.normalize("NFKC", text).strip())
    if re.fullmatch(r"-?\d+(\.0)?", re.sub(_COUNTER, r"\2", text)):
        return True
    return any(_date(text, _Convention(day_first, "week")) for day_first in (True, False))


def _refuse_year_first(table: Table, role: str, column: Column) -> None:
    """24/03/04 may start with its year, if the last number varies more than the first."""
    parts = column.texts.str.extract_groups(_SHORT_DATE).struct.unnest().cast(pl.Int64)
    first, month, last = parts.get_columns()
    if first.has_nulls() or not (month <= 12).all() or not last.is_between(1, 31).all():
        return
    if np.ptp(last.to_numpy()) > np.ptp(first.to_numpy()) or "-" in column.texts[0]:
        raise table.error(
            column.first_row(0),
            f"{role} {quoted(column.texts[0])} could start or end with its year. Write dates as "
            "2024-03-04, or if the year is last, say whether the day comes first with the "
            "day-first option.",
        )


def _compact_style(numbers: Ints, counts_weeks: bool) -> Style:
    """Recognise 20240304, 202403 and 20241, which jump at the end of a month or a year."""

    def within(values: Ints, least: int, most: int) -> bool:
        return bool(least <= values.min() and values.max() <= most)

    if within(numbers // 10_000, 1900, 2100):
        is_date = within(numbers // 100 % 100, 1, 12) and within(numbers % 100, 1, 31)
        return "day" if is_date else "number"
    if within(numbers // 100, 1900, 2100) and within(numbers % 100, 1, 53):
        return "month" if within(numbers % 100, 1, 12) and not counts_weeks else "week"
    if within(numbers // 10, 1900, 2100) and within(numbers % 10, 1, 4) and np.ptp(numbers) > 3:
        return "quarter"
    return "number"


def _read_dates(
    table: Table, role: str, column: Column, conventions: list[_Convention]
) -> tuple[Ints, Style]:
    limits.check_size(
        f"{table.place(role)}: as dates, there would be",
        len(column.texts),
        f"different days, such as {quoted(column.texts[0])}",
        limits.MOST_DATES,
        "If this is a measurement or an id, name another column with the period option.",
    )
    texts = column.texts.to_list()
    attempts = [[_date(text, conventions[0]) for text in texts]]
    if column.texts.str.contains(r"(^|\s)\d\d?\D+\d\d?\D+\d+$").any():
        attempts += [[_date(text, convention) for text in texts] for convention in conventions[1:]]
    best, *others = sorted(attempts, key=lambda attempt: attempt.count(None))
    if None in best:
        raise _unreadable(table, role, column, best.index(None))
    dates = [found for found in best if found]
    for other in others:
        for at, (one, another) in enumerate(zip(dates, other, strict=True)):
            if another and another != one and None not in other:
                raise table.error(
                    column.first_row(at),
                    f"{role} {quoted(texts[at])} could be {one[0]} or {another[0]}, and no other "
                    "date settles it. Say whether the day comes first with the day-first option, "
                    "or write dates as 2024-03-04.",
                )
    for at, (_, style) in enumerate(dates):
        if style != dates[0][1]:
            raise table.error(
                column.first_row(at),
                f"{role} {quoted(texts[at])} is a {style}, but {quoted(texts[0])} on "
                f"{table.row_name(column.first_row(0))} is a {dates[0][1]}. "
                f"Write every {role} the same way.",
            )
    days = np.array([day.toordinal() - EPOCH for day, _ in dates])
    return gathered(days, column.codes), dates[0][1]


def _date(text: str, convention: _Convention) -> tuple[date, Style] | None:
    """The first day of the period that `text` names, and the kind of period."""
    text = re.sub(_BEFORE_DATE, "", unicodedata.normalize("NFKC", text).casefold())
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    tokens = re.findall(r"\d+|[^\W\d_年月日년월일]+", text)
    shape = "".join(map(_kind, tokens))
    try:
        numbers = [_number(token) for token in tokens]
        if shape in ("nnn", "nMn", "Mnn") or (shape == "Mn" and "-" in text):
            shape = shape[:-1] + "Y"
            numbers[-1] += 2000 if numbers[-1] < 69 else 1900
        return _from_parts(shape, numbers, convention)
    except (ValueError, OverflowError):
        return None


def _from_parts(
    shape: str, numbers: list[int], convention: _Convention
) -> tuple[date, Style] | None:
    if "Y" not in shape or not 1000 <= (year := numbers[shape.index("Y")]) < 9000:
        return None
    rest = [number for kind, number in zip(shape, numbers, strict=True) if kind in "nM"]
    if shape in ("Ynn", "YMn", "MnY") or (shape == "nnY" and not convention.day_first):
        return date(year, rest[0], rest[1]), "day"
    if shape in ("nnY", "nMY"):
        return date(year, rest[1], rest[0]), "day"
    if shape == "Ywnn":
        return date.fromisocalendar(year, rest[0], rest[1]), "day"
    style = convention.numbered if shape in ("Yn", "nY") else None
    if style == "week" or shape in ("Ywn", "wnY"):
        return date.fromisocalendar(year, rest[0], 1), "week"
    if style == "quarter" or shape in ("Yqn", "qnY"):
        return date(year, 3 * rest[0] - 2, 1), "quarter"
    if style == "month" or shape in ("Ymn", "YM", "MY"):
        return date(year, rest[0], 1), "month"
    return None


def _kind(token: str) -> str:
    """Y for a year, n for a short number, M for a month's name, or the letter of W05, Q1, M03."""
    if token.isdecimal():
        return {1: "n", 2: "n", 4: "Y"}.get(len(token), "?")
    if _number(token):
        return "M"
    return token[0] if token in ("w", "wk", "week", "q", "m") else "?"


def _number(token: str) -> int:
    if token.isdecimal():
        return int(token)
    months = (at for at, name in enumerate(_MONTHS, 1) if len(token) > 2 and name.startswith(token))
    return next(months, 0)


def _unreadable(table: Table, role: str, column: Column, position: int) -> InputError:
    number, example = ("a whole number or ", "17, ") if role == "period" else ("", "")
    is_decimal = role == "period" and re.fullmatch(r"-?\d*[.,]\d+", column.texts[position])
    decimals = " If they are times, give the length of one period with the step option."
    return table.error(
        column.first_row(position),
        f"{role} {quoted(column.texts[position])} is not {number}a date written like "
        f"the others. Write {role}s as {example}2024-03-04, 2024-W10, 2024-03 or 2024-Q1."
        + decimals
        * bool(is_decimal),
    )
