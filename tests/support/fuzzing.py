"""Seeded damage to every kind of input. A case writes its files, and returns the call to try."""

import copy
import datetime as dt
import io
import json
import random
import re
import zipfile

import numpy as np
import polars as pl
import xlsxwriter

import restive as rs
from restive._storage import archive
from restive._storage.files import decode, encode
from support.feature_worlds import eventful_model, people
from support.paths import ROOT

SAMPLES = sorted((ROOT / "tests" / "samples").glob("*.restive"))
TYPED = [ROOT / "examples" / name for name in ("machines.json", "adherence.json")]
WORTH = {"0": 0, "1": 0.5, "2": 1}

TEXTS = [
    *("", " ", "NA", "nan", "inf", "-inf", "-1", "0", "1", "2", "3", "0.5", "1e99", "1e400"),
    *("1e-320", "9" * 15, "-" + "9" * 15, "9" * 19, "9" * 5000, "1,5", "1.234", "(5)", "$5"),
    *("٣", "²", "\uff11", "é", "機", "\U0001f600", "\ufeff", "\0", "\r", "\n", "\r\n", "\x1b[2J"),
    *('"', '""', '"a', "'", '="1"', "=1+1", ",", ";", "\t", "|", "--", "#N/A", "x^", "^.*$", "*"),
    *("unit", "period", "state", "action", "reward", "group", "eligible", "total", "state 1"),
    *("2024-01-01", "0001-01-01", "1000-01-01", "8999-12-31", "9999-12-31", "2024-02-30"),
    *("2024-W53", "2024-Q5", "2024-13", "202401", "20240101", "45355", "1709510400", "1/2/24"),
    *("٢٢/٢/٢٤", "2024-01-01T25:61:61+99:99", "2024-01-01 23:59", "week 3", "yes", "idle"),
    *(" " * 3000 + "x", "(no group)", "(nothing seen)", "all", "bin1", "a then b"),
]
VALUES = [
    *(None, True, False, 0, 1, -1, 2, 0.5, 2**31, 2**63, 10**30, 10**400, 1e308, -1e308, 1e-320),
    *("", "0", "x", "\ud800", "\0", "next", [], {}, [[]], [0], [None], ["a", "a"], {"a": 1}),
]
OPTIONS = {
    "group": ["group", "unit", "state", "period", "reward"],
    "step": [1, 2, "day", "week", "month", "999 years", 10**11],
    "day_first": [True, False],
    "idle": ["", "0", "1", "-"],
    "state_order": ["0,1,2", "2,1,0,3", ""],
    "history": [2, 3, 10**9],
    "events": ["last", "carry", "count"],
    "gaps": ["drop"],
    "pooling": ["groups", "units"],
    "clusters": [2],
    "action_cost": [0.1, {"1": 1e99}],
    "eligible": ["action", "state", ""],
    "encoding": ["cp1251", "utf-16", "utf-7", "punycode"],
    "state": ["reward", "unit", "period"],
    "period": ["unit", "reward", "state"],
    "action": ["reward", "state"],
    "unit": ["group", "period"],
}
PERIODS = [
    str,
    lambda at: str(dt.date(2024, 1, 1) + dt.timedelta(7 * at)),
    lambda at: f"2024-{at + 1:02}",
    lambda at: f"2024-W{at + 1:02}",
    lambda at: f"{at + 13}/01/2024 0{at}:30",
    lambda at: str(45355 + at),
]


def long_rows(rng):
    period = rng.choice(PERIODS)
    return [["unit", "period", "state", "action", "group", "reward"]] + [
        [f"u{u}", period(t), *(str(rng.randrange(n)) for n in (3, 2)), "ns"[u % 2], str(u * t / 4)]
        for u in range(rng.choice([1, 4, 4]))
        for t in range(rng.choice([2, 6, 6]))
    ]


def wide_rows(rng):
    periods, roles = [*map(rng.choice(PERIODS), range(5))], ("state", "action")

    def cells(role):
        return [str(rng.randrange(3 if role == "state" else 2)) for _ in periods]

    body = [[f"u{u}", "ns"[u % 2], *cells("state"), *cells("action")] for u in range(4)]
    return rng.choice(
        [
            [["unit", "group", *(f"{role} {when}" for role in roles for when in periods)], *body],
            [["", "", "state", *[""] * 4, "action"], ["unit", "group", *periods * 2], *body],
            [["unit", "what", *periods]]
            + [[f"u{u}", role, *cells(role)] for u in range(4) for role in roles],
        ]
    )


def altered_rows(rng, rows):
    rows = copy.deepcopy(rows)
    for _ in range(rng.choice([0, 1, 1, 2, 4])):
        row, text, kind = rng.choice(rows), rng.choice(TEXTS), rng.randrange(10)
        at = rng.randrange(len(row) + 1)
        if kind < 3:
            row[at : at + 1] = [text]
        elif kind == 3:
            for each in rows[1:]:
                each[at : at + 1] = [text]
        elif kind == 4:
            few = rng.sample(TEXTS, 3)
            for each in rows[1:]:
                each[at : at + 1] = [rng.choice(few)]
        elif kind == 5:
            rows.insert(rng.randrange(len(rows) + 1), rng.choice([[text], [], row[:], rows[0][:]]))
        elif kind == 6:
            rows = rows[: rng.choice([1, 2, 3])]
        elif kind == 7:
            rows = [each[:at] + each[at + 1 :] for each in rows]
        elif kind == 8:
            row[at:] = []
        else:
            row[:] = [text] * len(row)
    return rows


def altered_bytes(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, kind = rng.randrange(len(content) + 1), rng.randrange(12)
        if kind < 7:
            content[at : at + 1] = rng.randbytes(1)
        elif kind < 9:
            content[at : at + 4] = rng.choice([b"\xff\xff\xff\x7f", b"\xfe\xff\xff\xff", bytes(4)])
        elif kind == 9:
            content[at:at] = rng.choice(TEXTS).encode()
        else:
            del content[at : at + rng.choice([1, 20, 10**9])]
    return bytes(content)


def as_csv(rng, rows):
    quote, end = rng.choice(["", "", '"']), rng.choice(["\n", "\n", "\r\n", "\r"])
    separator = rng.choice(",,;\t")
    text = "".join(separator.join(quote + cell + quote for cell in row) + end for row in rows)
    encoding = rng.choice(["utf-8"] * 4 + ["utf-8-sig", "utf-16", "cp1252"])
    content = text.encode(encoding, "replace")
    return altered_bytes(rng, content) if rng.random() < 0.2 else content


def as_xlsx(rows):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"created": dt.datetime(2024, 1, 1)})
        sheet = book.add_worksheet()
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, [int(c) if re.fullmatch("[0-9]{1,9}", c) else c for c in row])
    return file.getvalue()


def with_part(content, name, change):
    """A workbook with one part changed, and its checksums made good."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w", 8) as new:
        for part in old.namelist():
            new.writestr(part, change(old.read(part)) if name in part else old.read(part))
    return file.getvalue()


def as_frame(rows):
    return pl.DataFrame(rows[1:], schema=rows[0], orient="row")


def odd_column(rng, length):
    numbers = [0, 1, 2, -1, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63), 19_800, 10**17]
    whole = pl.Series(rng.choices([*rng.sample(numbers, 3), *[None][: rng.randrange(2)]], k=length))
    whole = whole.cast(pl.Int64)
    kinds = [pl.Int8, pl.UInt64, pl.Int128, pl.Float16, pl.Float32, pl.Boolean, pl.Date, pl.Time]
    kinds += [pl.Datetime("ms"), pl.Datetime("ns", "Asia/Tokyo"), pl.Datetime("us", "UTC")]
    kinds += [pl.Duration, pl.Decimal(38, 10)]
    texts = pl.Series(rng.choices(rng.sample(TEXTS, 3), k=length))
    return rng.choice(
        [
            *[whole.cast(rng.choice(kinds), strict=False)] * 6,
            pl.Series(rng.choices([np.nan, np.inf, -0.0, 1e308, 1.0, 5e-324], k=length)),
            texts.cast(rng.choice([pl.Categorical, pl.Binary, pl.Enum(sorted(set(texts)))])),
            pl.Series([rng.choice([None, [1], {"a": 1}])] * length),
        ]
    )


def odd_frame(rng):
    frame = as_frame(long_rows(rng))
    for name in rng.sample(frame.columns, rng.choice([1, 1, 2])):
        frame = frame.with_columns(odd_column(rng, len(frame)).alias(name))
    return frame.head(rng.choice([0, 1, *[100] * 10]))


def fitting(rng, log, **given):
    names = rng.sample(list(OPTIONS), rng.choice([0, 0, 1, 2]))
    options = {name: rng.choice(OPTIONS[name]) for name in names} | rng.choice(
        [
            *[{"rewards": WORTH}] * 4,
            *[{"reward_column": "reward"}] * 2,
            {"rewards": {"bin1": 0, "bin2": 1}, "bins": 2},
            {"rewards": WORTH, "events": rng.choice(OPTIONS["events"]), "step": "week"},
            {"rewards": WORTH, "hidden_states": 2, "restarts": 1},
        ]
    )
    return lambda: use(rs.fit(log, **options | given))


def use(found):
    """What a user does next must work too, or be refused."""
    try:
        decode(encode(found), "saved")
    except rs.InputError as error:
        raise AssertionError("What was read cannot be saved and loaded.") from error
    if isinstance(found, rs.Model):
        repr(found)
        if not found.arms.is_hidden:
            found.effects()
            next(found.draws(1))
        repr(rs.plan(found, 1, method="myopic", rules=rs.Rules(cooldown=1)))
    elif hasattr(found, "act"):
        found.act(np.zeros((1, found.problem.arms.n_arms), dtype=int))
    elif hasattr(found, "at"):
        found.max_work = 1e5
        found.at(np.full((1, found.arms.n_states), 1 / found.arms.n_states))


def written(folder, content, name="input"):
    (folder / name).write_bytes(content)
    return folder / name


def long_csv(rng, folder):
    return fitting(rng, written(folder, as_csv(rng, altered_rows(rng, long_rows(rng)))))


def wide_csv(rng, folder):
    return fitting(rng, written(folder, as_csv(rng, altered_rows(rng, wide_rows(rng)))))


def side_tables(rng, folder):
    rows, kind = long_rows(rng), rng.choice(["actions", "rewards", "roster"])
    table = {
        "actions": [[row[0], row[1], row[3]] for row in rows],
        "rewards": [["state", "action", "reward"], *([s, a, s] for s in "012" for a in "01")],
        "roster": [["unit", "group", "eligible"], *([f"P00{u}", "north", "1"] for u in range(4))],
    }[kind]
    path = written(folder, as_csv(rng, altered_rows(rng, table)))
    if kind == "roster":
        model = rs.load(ROOT / "tests" / "samples" / "version_1_units.restive")
        return lambda: use(model.with_roster(path))
    log = as_frame(rows).drop(["action"] * (kind == "actions"))
    return fitting(rng, log, **{"rewards": WORTH, "reward_column": None, kind: path})


def workbook(rng, folder):
    content = as_xlsx(altered_rows(rng, rng.choice([long_rows, wide_rows])(rng)))

    def change(xml):
        if rng.random() < 0.3:
            return altered_bytes(rng, xml)
        start, end = rng.choice([*re.finditer(rb'(?<==")[^"]*|(?<=>)[^<]+', xml)]).span()
        odd = ["XFD1048576", "A4000000000", "ZZZZZZZ1", "A0", "A1:XFD1048576", "B9:A1", "s", "d"]
        return xml[:start] + rng.choice(rng.choice([odd, TEXTS])).encode() + xml[end:]

    if (kind := rng.randrange(8)) == 0:
        content = altered_bytes(rng, content)
    elif kind < 6:
        parts = ["sheet1", "sheet1", "sheet1", "sharedStrings", "workbook.xml", "styles"]
        content = with_part(content, rng.choice(parts), change)
    return fitting(rng, written(folder, content))


def parquet(rng, folder):
    file, is_odd = io.BytesIO(), rng.random() < 0.2
    frame = odd_frame(rng) if is_odd else as_frame(long_rows(rng)).cast({"state": pl.Int64})
    frame.write_parquet(file, compression=rng.choice(["uncompressed", "snappy", "zstd"]))
    content = file.getvalue() if is_odd else altered_bytes(rng, file.getvalue())
    return fitting(rng, written(folder, content))


def polars_frame(rng, folder):
    frame = odd_frame(rng)
    if rng.random() < 0.2:
        frame = frame.rename({rng.choice(frame.columns): rng.choice(TEXTS) + "."})
    failing = frame.lazy().with_columns(pl.first().cast(pl.Int8))
    return fitting(rng, rng.choice([*[frame] * 8, frame.lazy(), failing]))


def pandas_frame(rng, folder):
    import pandas as pd

    header, *rows = long_rows(rng)
    frame = pd.DataFrame(rows, columns=header)
    count, numbers = len(frame), np.arange(len(frame)) % 3
    odd = [
        pd.Series(rng.choices(rng.sample(VALUES, 3), k=count), dtype=object),
        numbers.astype(rng.choice(["u1", "f2", np.longdouble, complex, "m8[s]", "M8[s]", "S1"])),
        pd.Series(numbers).astype(rng.choice(["Int8", "Float32", "category", "Sparse[int]"])),
        (numbers * 10**15).astype("M8[s]"),
        pd.period_range("2024-01", periods=count, freq=rng.choice("DWMQY")),
        pd.cut(numbers, 2),
    ]
    frame[rng.choice(header)] = rng.choice(odd)
    if (kind := rng.randrange(8)) == 0:
        frame = frame.set_index(rng.sample(header, 2), drop=rng.random() < 0.5)
    elif kind == 1:
        frame.columns = [*header[:-1], rng.choice([*header, None, 3, ("a", 1), "\ud800"])]
    elif kind == 2:
        frame.index = pd.MultiIndex.from_arrays([numbers] * 2, names=["twice"] * 2)
    return fitting(rng, frame)


def altered_tree(rng, tree):
    """JSON with one value replaced, removed or repeated."""
    if not isinstance(tree, dict | list) or not tree or rng.random() < 0.1:
        return rng.choice(VALUES)
    tree, key = tree.copy(), rng.choice([*tree] if isinstance(tree, dict) else range(len(tree)))
    if (kind := rng.randrange(12)) == 0:
        del tree[key]
    elif kind == 1 and isinstance(tree, list):
        tree.append(tree[key])
    elif kind == 1:
        tree[rng.choice(TEXTS)] = tree[key]
    else:
        tree[key] = altered_tree(rng, tree[key])
    return tree


def altered_array(rng, array):
    if (kind := rng.randrange(9)) < 4 and array.size:
        odd = [np.nan, np.inf, -1, 0, 1e308, 1e-320] if array.dtype.kind == "f" else [-1, -2, 0, 99]
        odd += [2**62, 2**63 - 1] * (array.dtype == np.int64)
        array = array.copy()
        where = slice(None) if kind == 0 else rng.randrange(array.size)
        with np.errstate(all="ignore"):
            array.reshape(-1)[where] = np.array(rng.choice(odd)).astype(array.dtype)
        return array
    if kind < 6:
        with np.errstate(all="ignore"):
            return array.astype(rng.choice(["f2", "f4", "f8", "i1", "i4", "u8", "?", "c8"]))
    flat = array.ravel()
    shapes = [np.atleast_1d(array)[1:], flat, flat[:0], array[None], array.T, flat.sum()]
    return np.asarray(rng.choice([*shapes, np.zeros((10**9, 0, 2, 2))]))


def saved_parts(rng, folder):
    """The checksum is made good, as a program that edits the file would make it."""
    found = archive.unpack(rng.choice(SAMPLES).read_bytes(), "sample")
    name = rng.choice(sorted(found.arrays))
    if (kind := rng.randrange(12)) < 6:
        found.arrays[name] = altered_array(rng, found.arrays[name])
    elif kind == 6:
        del found.arrays[name]
    elif kind == 7:
        found.kind = rng.choice(["arms", "model", "policy", "hidden-index"])
    else:
        found.details = altered_tree(rng, found.details)
    path = written(folder, archive.pack(found))
    return lambda: use(rs.load(path))


def saved_mixed(rng, folder):
    """Like `saved_parts`, for what the kernels read without checks of their own."""
    found = archive.unpack(encode(eventful_model()), "fitted")
    if rng.random() < 0.75:
        name = rng.choice(sorted(name for name in found.arrays if name.startswith("mixed.")))
        found.arrays[name] = altered_array(rng, found.arrays[name])
    else:
        found.details["mixed"] = altered_tree(rng, found.details["mixed"])
    path, by = written(folder, archive.pack(found)), rng.choice(["age", "language", "period"])

    def load_and_use():
        use(model := rs.load(path))
        model.effects(by)
        use(model.with_roster(people(4, 2, "later")))

    return load_and_use


def saved_counts(rng, folder):
    """A file of format 1 is fitted as it opens."""
    name = rng.choice(["version_1_units.restive", "version_1_population.restive"])
    found = archive.unpack((ROOT / "tests" / "samples" / name).read_bytes(), "sample")
    name = rng.choice(["counts", "counts", "weights", "rewards", "group_of_type"])
    found.arrays[name] = altered_array(rng, found.arrays[name])
    path = written(folder, archive.pack(found))
    return lambda: use(rs.load(path))


def saved_bytes(rng, folder):
    """What is not refused must be the very same model."""
    whole = rng.choice(SAMPLES).read_bytes()
    end = 8 + int.from_bytes(whole[:8], "little")
    if rng.random() < 0.5:
        content = altered_bytes(rng, whole)
    else:
        header = json.loads(whole[8:end])
        if rng.random() < 0.3:
            about = altered_tree(rng, json.loads(header["__metadata__"]["restive"]))
            header["__metadata__"]["restive"] = json.dumps(about)
        else:
            header = altered_tree(rng, header)
        text = json.dumps(header).encode()
        content = len(text).to_bytes(8, "little") + text + whole[end:]
    path, original = written(folder, content), written(folder, whole, "original")

    def compare():
        assert encode(rs.load(path)) == encode(rs.load(original))

    return compare


def typed_model(rng, folder):
    tree = json.loads(rng.choice(TYPED).read_text())
    content = json.dumps(altered_tree(rng, tree)).encode()
    if rng.random() < 0.2:
        content = altered_bytes(rng, json.dumps(tree).encode(rng.choice(["utf-8", "utf-16"])))
    path = written(folder, content, "model.json")
    return lambda: use(rs.load(path))


KINDS = {
    kind.__name__: kind
    for kind in (
        *(long_csv, wide_csv, side_tables, workbook, parquet, polars_frame, pandas_frame),
        *(saved_parts, saved_mixed, saved_counts, saved_bytes, typed_model),
    )
}


def case(kind, seed, folder):
    return KINDS[kind](random.Random(f"{kind} {seed}"), folder)
