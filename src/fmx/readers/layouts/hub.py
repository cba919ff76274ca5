"""Hubverse model output: task columns, `output_type`, `output_type_id` and `value`."""

from collections import Counter
from dataclasses import replace

import polars as pl

from fmx.readers.layout import MEAN, MEDIAN, Layout, Value
from fmx.readers.names import identifier
from fmx.readers.numbers import MISSING
from fmx.readers.roles import KNOWN_NAMES, Roles, find, plain, saved_index, unused
from fmx.readers.table import HUB_LEVEL, HUB_SAMPLE, Table

SCORED_TYPES = ["quantile", "median", "mean", "sample"]
_UNSTEPPED = "without a horizon (such as peak targets)"


def read(table: Table, roles: Roles) -> Layout | None:
    kind_name, id_name = find(table, "output_type"), find(table, "output_type_id")
    if not (kind_name and id_name and "forecast" in roles):
        return None
    kind, label = identifier(table, kind_name), identifier(table, id_name)
    when = identifier(table, (roles.get("horizon") or roles.get("time") or [kind_name])[0])
    groups = table.frame.group_by(kind.alias("kind"), when.alias("when")).len()
    spellings: dict[str, set[str]] = {name: set() for name in SCORED_TYPES}
    skipped: Counter[str] = Counter()
    steps, all_scored = set(), True
    for spelled, step, rows in table.collect(groups).rows():
        name = (spelled or "").strip().lower()
        if name in SCORED_TYPES and (step or "").strip() not in MISSING:
            spellings[name].add(spelled)
            steps.add(step)
            continue
        all_scored = False
        if name or step:
            skipped[_UNSTEPPED if name in SCORED_TYPES else f"of type {name or 'none'}"] += rows

    def is_of(*names: str) -> pl.Expr:
        found = sorted(set().union(*(spellings[name] for name in names)))
        return kind.is_in(pl.Series(found, dtype=pl.String).implode())

    levels = {"quantile": label, "median": pl.lit(f"{MEDIAN:g}"), "mean": pl.lit(f"{MEAN:g}")}
    used = [name for name in levels if spellings[name] or name == "quantile"]
    level = pl.coalesce(pl.when(is_of(name)).then(levels[name]) for name in used)
    added = {HUB_LEVEL: level, HUB_SAMPLE: pl.when(is_of("sample")).then(label)}
    scored = is_of(*SCORED_TYPES) & when.is_in(pl.Series(sorted(steps), dtype=pl.String).implode())
    own = {"quantile": [HUB_LEVEL], "sample": [HUB_SAMPLE] if spellings["sample"] else []}
    return Layout(
        "hub",
        replace(table, frame=table.frame.with_columns(**added)),
        roles | own | {"series": _tasks(table, roles, [kind_name, id_name])},
        [Value(roles["forecast"][0])],
        packed=[kind_name, id_name, HUB_SAMPLE],
        scored=None if all_scored else scored,
        skipped=skipped,
    )


def _tasks(table: Table, roles: Roles, outputs: list[str]) -> list[str]:
    """Every column that is neither a time nor an output names the series."""
    spare = {*outputs, *saved_index(table)}
    tasks = [
        name
        for name in unused(table, roles)
        if name not in spare and KNOWN_NAMES.get(plain(name)) not in ("origin", "time")
    ]
    return roles.get("series", []) + sorted(tasks, key=plain)
