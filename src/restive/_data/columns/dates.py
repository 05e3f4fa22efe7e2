"""What a log's period column says: whole numbers, or dates in their common spellings."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from restive._data.columns.clock import CLOCK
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
_AFTER_DATE = rf"{CLOCK}|/\d{{4}}-\d\d-\d\d$"  # or the end of a week, as pandas writes it
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEK_OF = r"(?i)^(w/[ce]|week (of|ending|starting|commencing))\b"
_DOUBT = r"[<>~?*+=\u2248\u2264\u2265]"
_WORDS = {"w": "week", "wk": "week", "d": "day", "m": "month", "p": "period"}
_SHORT_DATE = r"^([0-9]{2})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})$"
_TRIED = 100
COUNTER = r"(?i)^(week|wk|w|day|d|month|m|year|period|p|t|step|round|wave|visit|cycle)[\s_]*(\d+)$"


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

    @property
    def are_dates(self) -> bool:
        return self.style not in ("number", "duration")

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


def read_period_texts(table: Table) -> Column:
    written = table.column("period")
    table.refuse(written.codes < 0, "the period is blank. Fill it in, or remove the row.")
    if (column := written.without_missing()) is not written:
        row = column.first_row(-1)
        text = quoted(written.texts[int(written.codes[row])])
        raise table.error(row, f"the period is blank, as {text}. Fill it in, or remove the row.")
    return column


def read_moments(table: Table, day_first: bool | None, measure: Measure | None) -> Moments:
    """Read the period column. The `measure` of a given step settles what 202405 counts."""
    counts_weeks = measure == "day"
    column = read_period_texts(table)
    texts = column.texts.str.normalize("NFKC")
    _refuse_mixed_words(table, column, texts)
    if len(texts) > 1 and _are_split_years(texts):
        texts = texts.str.head(4)
    numbers = (
        texts.str.replace(COUNTER, "$2").str.replace(r",0{1,2}$", "").cast(pl.Float64, strict=False)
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
    if is_mostly_whole or (is_whole.any() and not any(map(_is_date, texts.head(_TRIED)))):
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


def names_period(text: str) -> bool:
    """Whether a column's name could be a period."""
    text = re.sub(_AFTER_DATE, "", unicodedata.normalize("NFKC", text).strip())
    if re.fullmatch(r"-?\d+(\.0)?", re.sub(COUNTER, r"\2", text)):
        return True
    return _is_date(text)


def _is_date(text: str) -> bool:
    text = re.sub(_AFTER_DATE, "", text)
    return any(_date(text, _Convention(day_first, "week")) for day_first in (True, False))


def _refuse_mixed_words(table: Table, column: Column, texts: pl.Series) -> None:
    """Without their words, Day 7 would follow Month 6, and weeks ending would be weeks starting."""
    words = texts.str.extract(COUNTER).str.to_lowercase().replace(_WORDS)
    cure = 'If they are lengths of time, give the step option, as in "week". Otherwise write'
    if words.is_null().all():
        words = texts.str.extract(_WEEK_OF).str.contains(r"(?i)/e|ending")
        cure = "Write"
    for first in words.is_not_null().arg_true().head(1):
        for at in (words != words[first]).arg_true().head(1):
            raise table.error(
                column.first_row(at),
                f"period {quoted(texts[at])} has another word than {quoted(texts[first])} on "
                f"{table.row_name(column.first_row(first))}. {cure} every period the same way.",
            )


def _are_split_years(texts: pl.Series) -> bool:
    """Whether all are like 2023-24, which would otherwise be a week or a month."""
    parts = texts.str.extract_groups(r"^(\d{4})[-/\u2013](?:\d\d)?(\d\d)$").struct.unnest()
    first, second = parts.cast(pl.Int64).get_columns()
    return bool(((first + 1) % 100 == second).fill_null(False).all())


def _refuse_yearless(table: Table, role: str, column: Column, days: Ints) -> None:
    """Mar-04 is a month of 2004, unless such months would lie scattered over the years."""
    if not column.texts.str.contains(r"^\p{L}+\W+([0-2]?\d|3[01])$").all():
        return
    months = np.unique(days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64))
    gaps = np.diff(months)
    if role == "period" and len(gaps) and gaps.mean() > 3 * np.gcd.reduce(gaps):
        raise table.error(
            column.first_row(0),
            f"period {quoted(column.texts[0])} could be a day without its year, and as months the "
            "periods lie far apart. Write dates as 2024-03-04, and months as 2024-03.",
        )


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
    """Recognise 20240304, 202403 and 20241, which jump at the end of a month or a year.

    One odd number among many does not change how the others are read: it is refused later.
    """

    def within(values: Ints, least: int, most: int) -> bool:
        return bool(((values < least) | (values > most)).sum() <= (len(values) > 13))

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
    _refuse_yearless(table, role, column, days)
    return gathered(days, column.codes), dates[0][1]


def _date(text: str, convention: _Convention) -> tuple[date, Style] | None:
    """The first day of the period that `text` names, and the kind of period."""
    text = re.sub(_WEEK_OF, "", unicodedata.normalize("NFKC", text).casefold())
    word = re.match(r"\W*([a-z]{3,})\b", text)
    weekdays = [at for at, name in enumerate(_WEEKDAYS) if word and name.startswith(word[1])]
    text = text[word.end() :] if word and weekdays else text
    if re.search(_DOUBT, text):
        return None
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    tokens = re.findall(r"\d+|[^\W\d_年月日년월일]+", text)
    shape = "".join(map(_kind, tokens))
    try:
        numbers = [_number(token) for token in tokens]
        if shape in ("nnn", "nMn", "Mnn") or (shape == "Mn" and "-" in text):
            shape = shape[:-1] + "Y"
            numbers[-1] += 2000 if numbers[-1] < 69 else 1900
        found = _from_parts(shape, numbers, convention)
    except (ValueError, OverflowError):
        return None
    return None if found and weekdays and found[0].weekday() not in weekdays else found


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
    if style == "month" or shape in ("Ymn", "mnY", "YM", "MY"):
        return date(year, rest[0], 1), "month"
    return None


def _kind(token: str) -> str:
    """Y for a year, n for a short number, M for a month's name, or the letter of W05, Q1, M03."""
    if token.isdecimal():
        return {1: "n", 2: "n", 4: "Y"}.get(len(token), "?")
    if _number(token):
        return "M"
    return token[0] if token in ("w", "wk", "week", "q", "m", "month") else "?"


def _number(token: str) -> int:
    if token.isdecimal():
        return int(token)
    months = (at for at, name in enumerate(_MONTHS, 1) if len(token) > 2 and name.startswith(token))
    return next(months, 0)


def _unreadable(table: Table, role: str, column: Column, position: int) -> InputError:
    text = column.texts[position]
    number, example = ("a whole number or ", "17, ") if role == "period" else ("", "")
    fault = f"is not {number}a date written like the others"
    cure = f"Write {role}s as {example}2024-03-04, 2024-W10, 2024-03 or 2024-Q1."
    orders = [_date(text, _Convention(day_first, "month")) for day_first in (True, False)]
    if role == "period" and re.fullmatch(r"-?\d*[.,]\d+", text):
        cure += " If they are times, give the length of one period with the step option."
    elif orders.count(None) == 1:
        first = "day" if orders[0] else "month"
        fault = f"is not a date unless its {first} is first, and here it is not"
    elif re.match(r"(?i)mon|tue|wed|thu|fri|sat|sun", text) and names_period(
        re.sub(r"^\w+\W*", "", text)
    ):
        fault = "is not on the weekday that it names"
    elif re.fullmatch(r"\d{4}\W[WQ]?\d\d?(\W\d\d?)?|\d\d?\W\d\d?\W\d{4}|\d{8}", text):
        fault, cure = "is not in the calendar", "Correct it, or remove the row."
    return table.error(column.first_row(position), f"{role} {quoted(text)} {fault}. {cure}")
