"""Which column plays which role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from fmx.errors import InputError
from fmx.frames import column
from fmx.readers.numbers import first_cells, is_numeric, looks_dated
from fmx.readers.table import Table
from fmx.wording import listing, unknown

Roles = dict[str, list[str]]
Pins = str | Sequence[str] | Mapping[str, str | Sequence[str]]

# Where a file has two names for one role, the earlier one counts.
ALIASES = {
    "model": "model model_id model_name method estimator forecaster",
    "series": "series unique_id item_id series_id series_name ts_id id",
    "origin": "origin cutoff reference_date forecast_date origin_date cutoff_date forecast_origin"
    " issue_date issue_time init_time",
    "time": "time ds timestamp target_end_date target_date target_time valid_time date datetime",
    "horizon": "horizon h step lead lead_time",
    "forecast": "forecast yhat y_pred predicted prediction predictions pred mean median value",
    "truth": "truth y observed y_test y_true oracle_value observation actual actuals",
    "split": "split",
    "quantile": "quantile quantile_level",
    "sample": "sample sample_id draw",
    "fold": "fold",
}
# Without a column that names the series outright, these do so together.
TASK_COLUMNS = ["location", "target_type", "target", "target_name", "target_variable", "age_group"]
SAVED_INDEX = re.compile(r"|unnamed\d+|index|level0|indexlevel\d+")


@lru_cache(1 << 16)
def plain(name: str) -> str:
    """A column name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


KNOWN_NAMES = {plain(alias): role for role, names in ALIASES.items() for alias in names.split()}
"""The role that each usual name has."""


def saved_index(table: Table) -> list[str]:
    return [name for name in table.schema if SAVED_INDEX.fullmatch(plain(name))]


def is_counter(table: Table, name: str) -> bool:
    """Whether a saved index holds row numbers rather than dates."""
    return bool(first_cells(table, name).str.contains(r"^\d+$").all())


def find(table: Table, *names: str, among: Iterable[str] | None = None) -> str | None:
    """The table's spelling of the first of these names that it has."""
    columns = list(table.schema if among is None else among)
    for name in names:
        matches = [have for have in columns if plain(have) == plain(name)]
        if len(matches) > 1:
            raise InputError(
                f"{table.name}: columns {listing(map(repr, matches))} have the same name."
                " Remove or rename one."
            )
        if matches:
            return matches[0]
    return None


def parse_pins(pins: Pins | None) -> Roles:
    """Read `--column ROLE=NAME[,NAME]`. A number as the role pins a quantile's column."""
    pairs: Iterable[tuple[str, str | Sequence[str]]]
    if isinstance(pins, Mapping):
        pairs = pins.items()
    else:
        pairs = [
            pin.partition("=")[::2] for pin in ([pins] if isinstance(pins, str) else pins or [])
        ]
    roles = {}
    for role, names in pairs:
        role = str(role).strip().lower()
        if not names:
            raise InputError(
                f"--column takes ROLE=NAME, such as series=store; '{role}' has no name."
            )
        if role not in ALIASES and not re.fullmatch(r"0?\.\d+", role):
            raise unknown("--column role", role, ALIASES)
        roles[role] = [
            name.strip() for name in (names.split(",") if isinstance(names, str) else names)
        ]
        if len(roles[role]) > 1 and role not in ("series", "model"):
            raise InputError(f"--column {role} takes one name. Only series and model take several.")
    return roles


def match_roles(table: Table, pins: Roles) -> Roles:
    """Give each role its pinned columns, where the table has them, or else its usual one."""
    roles: Roles = {}
    for role, names in pins.items():
        found = [name if name in table.schema else find(table, name) for name in names]
        if any(found):
            roles[role] = [name for name in found if name is not None]
    free = unused(table, roles)
    for role, aliases in ALIASES.items():
        if role not in roles and (name := find(table, *aliases.split(), among=free)):
            roles[role] = [name]

    target = find(table, "target", among=free)
    if target and (meaning := _target_role(table, target, roles)):
        roles.setdefault(meaning, [target])
        free.remove(target)
    if "series" not in pins:
        roles["series"] = _series_columns(table, roles, free)
    if "horizon" in roles and "time" in roles and _is_duration(table, roles["horizon"][0]):
        del roles["horizon"]
    return {role: names for role, names in roles.items() if names}


def unused(table: Table, roles: Roles) -> list[str]:
    used = {name for names in roles.values() for name in names}
    return [name for name in table.schema if name not in used]


def _target_role(table: Table, name: str, roles: Roles) -> str | None:
    """`target` is the truth in AutoGluon, a part of the series in hubs, and elsewhere the time."""
    if not is_numeric(table, name):
        return "time" if looks_dated(table, name) else None
    keys = roles.get("origin", []) + roles.get("horizon", []) + [name]
    if len(keys) == 3 and all(is_numeric(table, key) for key in keys):
        texts = (column(key).cast(pl.String) for key in keys)
        origin, horizon, target = (text.cast(pl.Float64, strict=False) for text in texts)
        adds_up = table.frame.head(1000).select((origin + horizon == target).mean())
        if table.collect(adds_up).item() == 1:
            return "time"
    return "truth"


def _series_columns(table: Table, roles: Roles, free: list[str]) -> list[str]:
    named = [name for name in roles.get("series", []) if not _numbers_rows(table, name)]
    # Chronos names the variable beside the item, and skforecast calls a series a level.
    tasks = ["target_name"] if named else TASK_COLUMNS + ["level"] * ("fold" in roles)
    return named + [name for task in tasks if (name := find(table, task, among=free))]


def _numbers_rows(table: Table, name: str) -> bool:
    """`id` is a series in fev and Chronos, but a row number in what a database exports."""
    if plain(name) != "id" or not is_counter(table, name) or table.rows < 2:
        return False
    first = table.collect(table.frame.select(column(name)).head(1000)).to_series()
    return first.n_unique() == len(first) and (
        table.collect(table.frame.select(column(name).n_unique())).item() == table.rows
    )


def _is_duration(table: Table, name: str) -> bool:
    """Prophet's horizon is a length of time, which the calendar counts better from the dates."""
    if table.schema[name] != pl.String:
        return table.schema[name] == pl.Duration
    return bool(first_cells(table, name).str.contains(r"^\d+ days?").any())
