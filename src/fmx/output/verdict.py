"""The result of `check` in words, as JUnit XML, and as Markdown for a build's summary page."""

import re
from typing import Any
from xml.etree import ElementTree

import polars as pl

from fmx.output.files import markdown_table
from fmx.output.text import cell, markdown_text, number, printable
from fmx.result import Result
from fmx.wording import count

Row = dict[str, Any]
MOST_ROWS = 200  # GitHub drops a step summary of over 1 MiB.
_NOT_XML = re.compile("[\ufffe\uffff]")


def headline(checks: pl.DataFrame) -> str:
    failed, total = checks.filter(~pl.col("passed")).height, count(checks.height, "check")
    return f"Failed {failed:,} of {total}" if failed else f"Passed {checks.height:,} of {total}"


def worded(checks: pl.DataFrame, most: int) -> pl.DataFrame:
    """The first checks as text, failures first."""
    rows = checks.sort("passed", maintain_order=True).head(most).rows(named=True)
    columns = {
        "result": ["ok" if row["passed"] else "FAILED" for row in rows],
        **({"series": [row["series"] for row in rows]} if "series" in checks.columns else {}),
        "check": [_rule(row) for row in rows],
        "model": [row["model"] or "the set" for row in rows],
        "value": [_numbers(row)[0] for row in rows],
        "limit": [f"{'<=' if row['bound'] == 'max' else '>='} {_numbers(row)[1]}" for row in rows],
    }
    return pl.DataFrame(columns)


def failures(result: Result, most: int) -> list[str]:
    failed = result.table("checks").filter(~pl.col("passed"))
    lines = [explain(row, result.settings) for row in failed.head(most).iter_rows(named=True)]
    return lines + [f"... and {failed.height - most:,} more."] * (failed.height > most)


def explain(row: Row, settings: dict[str, Any]) -> str:
    """A failure: the value, the limit and what is most to blame."""
    value, limit = _numbers(row)
    beyond = f"{value}, {'above' if row['bound'] == 'max' else 'below'} the limit of {limit}"
    if row["left_out"]:
        share = f"{100 * settings['min_coverage']:g}%"
        text = f"{row['name']}: {row['model']} was left out for covering under {share} of the cells"
    elif row["name"] == "member":
        figure = "p-value" if settings["rule"] == "mcs" else "excess loss"
        text = f"{row['model']} is not in the set: its {figure} is {beyond}"
        if row["value"] is None:
            text = f"{row['model']} is not in the set: the best loss is 0"
    else:
        whose = f" of {row['model']}" if row["model"] else ""
        text = f"{row['name']}{whose} is {beyond}"
        if row["baseline"] is not None:
            text += f" (baseline {_short(row['baseline'], 4)})"
    places = {key: row[f"blame_{key}"] for key in ("series", "origin", "horizon")}
    places["series"] = row.get("series", places["series"])
    culprit = ", ".join(f"{key} {cell(at)}" for key, at in places.items() if at not in (None, ""))
    return text + (f". Most to blame: {culprit}." if culprit else ".")


def junit(result: Result) -> bytes:
    checks = result.table("checks")
    counts = {
        "tests": str(checks.height),
        "failures": str((~checks["passed"]).sum()),
        "errors": "0",
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", {"name": "fmx check"} | counts)
    for row in checks.iter_rows(named=True):
        title = f"{_rule(row)} ({row['bound']})" + (
            f" [{row['series']}]" if "series" in row else ""
        )
        case = ElementTree.SubElement(suite, "testcase", classname="fmx.check", name=_xml(title))
        if not row["passed"]:
            message = _xml(explain(row, result.settings))
            ElementTree.SubElement(case, "failure", message=message).text = message
    ElementTree.SubElement(suite, "system-out").text = "\n".join(
        map(_xml, [*result.assumed, *result.notes])
    )
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n"


def markdown(result: Result) -> str:
    checks = result.table("checks")
    parts = [
        f"### fmx check: {headline(checks).lower()}\n",
        "".join(f"- {markdown_text(text)}\n" for text in failures(result, MOST_ROWS)),
        markdown_table(worded(checks, MOST_ROWS)),
        f"... and {checks.height - MOST_ROWS:,} more checks.\n" * (checks.height > MOST_ROWS),
        *(f"{markdown_text(text.rstrip('.'))}.\n" for text in [*result.assumed, *result.notes]),
    ]
    return "\n".join(filter(None, parts)) + "\n"


def _rule(row: Row) -> str:
    return row["name"] + " vs baseline" * (row["baseline"] is not None)


def _numbers(row: Row) -> tuple[str, str]:
    """The value and the limit, with enough digits that a failure never looks like a tie."""
    for digits in range(4, 13):
        value, limit = _short(row["value"], digits), _short(row["limit"], digits)
        if row["passed"] or value != limit:
            break
    return value, limit


def _short(value: float | None, digits: int) -> str:
    return re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", number(value, digits))


def _xml(text: str) -> str:
    return _NOT_XML.sub("\ufffd", printable(text))
