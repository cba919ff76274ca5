"""A row per forecast: fmx's own layout, Prophet's and scoringutils'."""

from fmx.readers.layout import Layout, Value
from fmx.readers.roles import Roles
from fmx.readers.table import Table


def read(table: Table, roles: Roles) -> Layout | None:
    if "forecast" not in roles:
        return None
    return Layout("long", table, roles, [Value(roles["forecast"][0])])
