"""Which checks passed, and why the others failed."""

from collections.abc import Iterator

from rich.console import RenderableType

from fmx.output.summaries.rashomon import describe_set
from fmx.output.terminal import bullets, line, table
from fmx.output.verdict import failures, headline, worded
from fmx.result import Result

_ROWS = 30


def summary(result: Result) -> Iterator[RenderableType]:
    checks = result.table("checks")
    passed = checks["passed"].all()
    yield describe_set(result)
    rows = worded(checks, _ROWS)
    yield table(rows, {column: column for column in rows.columns}, _ROWS)
    if checks.height > _ROWS:
        yield line((f"... and {checks.height - _ROWS:,} more rows (--format csv)", "dim"))
    yield line((headline(checks) + ".", "bold green" if passed else "bold red"))
    if not passed:
        yield bullets(map(line, failures(result, _ROWS)))
