"""What a page shows, in order. A part that the archive cannot support says why."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl
from rich.text import Text

from fmx.output.charts import disagreement, fronts, losses, steadiness, trajectories
from fmx.output.charts.figure import Figure
from fmx.output.summaries.report import ONE_MEMBER, opening
from fmx.output.terminal import line
from fmx.result import Result

_TWO_PICKS = (
    "The pick here is made among the models within the tolerance on MSE. The one to ship is chosen"
    " among the tied models, so the two can differ."
)


@dataclass
class Section:
    key: str
    title: str
    sentences: list[Text] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)


def sections(report: Result) -> list[Section]:
    results, missing = report.facts["results"], report.facts["missing"]

    def section(
        key: str, title: str, needs: str, fill: Callable[[Section, Result], None]
    ) -> Section:
        part = Section(key, title)
        if needs in results:
            fill(part, report)
        else:
            part.sentences.append(line(missing[needs]))
        return part

    return [
        section("losses", "Losses", "rashomon", _losses),
        section("trajectories", "Trajectories", "multiplicity", _trajectories),
        section("disagreement", "Disagreement", "multiplicity", _disagreement),
        section("realism", "Realism", "frontier", _realism),
        section("stability", "Stability", "volatility", _stability),
    ]


def _losses(part: Section, report: Result) -> None:
    part.figures.append(losses.losses(report.facts["results"]["rashomon"]))


def _trajectories(part: Section, report: Result) -> None:
    found = report.facts["results"]["multiplicity"]
    if found.facts["groups_with_ties"]:
        part.figures.append(trajectories.trajectories(found))
    else:
        part.sentences.append(line(ONE_MEMBER))


def _disagreement(part: Section, report: Result) -> None:
    results = report.facts["results"]
    found = results["multiplicity"]
    if found.facts["groups_with_ties"]:
        part.sentences.append(line(disagreement.legend(found)))
        part.figures += [disagreement.by_size(found), disagreement.by_form(found)]
        part.figures.append(disagreement.by_horizon(found))
    else:
        part.sentences.append(line(ONE_MEMBER))
    if "sweep" in results:
        part.figures.append(disagreement.by_tolerance(results["sweep"]))
    else:
        part.figures.append(Figure("sweep", disagreement.SWEEP, report.facts["missing"]["sweep"]))
    if found.facts["groups_with_ties"] and "pairs" in results:
        part.figures.append(disagreement.by_pair(results["pairs"]))


def _realism(part: Section, report: Result) -> None:
    results = report.facts["results"]
    part.sentences += opening(results["frontier"])[:1]
    if "select" in results and not _picks(results["select"]).equals(_picks(results["frontier"])):
        part.sentences.append(line(_TWO_PICKS))
    part.figures.append(fronts.fronts(results["frontier"], report.table("fronts")))


def _stability(part: Section, report: Result) -> None:
    results = report.facts["results"]
    part.sentences += opening(results["volatility"])[:1]
    if "ensemble" in results:
        part.figures.append(steadiness.successive(results["ensemble"], report.table("smoothing")))
    else:
        part.sentences.append(line(report.facts["missing"]["ensemble"]))
    tied = results["select"].table("models") if "select" in results else None
    part.figures.append(steadiness.volatility(results["volatility"], tied))


def _picks(result: Result) -> pl.Series:
    return result.scan("models").filter("pick").select("model").collect().to_series()
