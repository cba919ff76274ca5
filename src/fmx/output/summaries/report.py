"""The answer in a few sentences, in the words of each analysis's own summary."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from itertools import takewhile

from rich.console import Group, RenderableType
from rich.text import Text

from fmx.output.summaries.multiplicity import describe_scope, findings
from fmx.output.summaries.rashomon import describe_set
from fmx.output.terminal import bullets, line
from fmx.result import Result

ONE_MEMBER = "With one model in the set there is nothing to compare."


@dataclass
class Answer:
    question: str
    sentences: list[Text]
    points: list[Text] = field(default_factory=list)


def summary(result: Result) -> Iterator[RenderableType]:
    for answer in answers(result):
        points = [bullets(answer.points)] if answer.points else []
        yield Group(line((answer.question, "bold underline")), *answer.sentences, *points)
    missing = result.facts["missing"]
    told = {missing.get(name) for name in ("rashomon", "multiplicity", "select", "ensemble")}
    for name, reason in missing.items():
        if reason not in told:
            yield line(f"The page has no {name} chart. {reason}")


def answers(report: Result) -> list[Answer]:
    results, missing = report.facts["results"], report.facts["missing"]
    selected = results.get("rashomon") or results.get("multiplicity")
    tied = describe_set(selected) if selected else line(missing["rashomon"])

    def said(name: str, first: int, last: int | None) -> list[Text]:
        return opening(results[name])[first:last] if name in results else [line(missing[name])]

    return [
        Answer("Who is tied", [tied]),
        Answer("What they disagree on", *_disagreement(results, missing)),
        Answer("Which to ship", said("select", 1, None)),
        Answer("What smoothing would buy", said("ensemble", 0, 1)),
    ]


def opening(result: Result) -> list[Text]:
    """The paragraphs of a summary that come before its first table."""
    parts = import_module(f"fmx.output.summaries.{result.command}").summary(result)
    return list(takewhile(lambda part: isinstance(part, Text), parts))


def _disagreement(
    results: dict[str, Result], missing: dict[str, str]
) -> tuple[list[Text], list[Text]]:
    if "multiplicity" not in results:
        return [line(missing["multiplicity"])], []
    found = results["multiplicity"]
    if not found.facts["groups_with_ties"]:
        return [line(ONE_MEMBER)], []
    return [line(describe_scope(found))], findings(found)
