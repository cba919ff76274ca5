"""`report`: every analysis of one study, gathered for a page."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from fmx.analyses.common import make_result, open_study
from fmx.analyses.ensemble.command import Smoothing, ensemble_result
from fmx.analyses.frontier.command import frontier_result
from fmx.analyses.frontier.overall import checked_measure
from fmx.analyses.multiplicity.command import Criteria, multiplicity_result
from fmx.analyses.rashomon.command import rashomon_result
from fmx.analyses.rashomon.membership import find_members
from fmx.analyses.report.excerpts import fronts_table, smoothing_table
from fmx.analyses.report.invocation import command_words
from fmx.analyses.select.command import PREFERENCES, select_result
from fmx.analyses.volatility.command import volatility_result
from fmx.errors import InputError
from fmx.result import Result
from fmx.wording import one_of

_NO_TRUTHS = "No forecast in the selection cells has a truth. Add a truth column or pass --truth."


def report(
    archive: Any,
    *,
    prefer: str = "realism",
    tau: float | str = 0.5,
    tau_shape: float | str = 0.5,
    realism: str = "w1",
    pool: str | None = None,
    method: str = "ewm",
    alpha: float | None = None,
    window: int | None = None,
    **options: Any,
) -> Result:
    """Run every analysis that the archive supports. `fmx.save_page` writes the result as a page.

    `.facts["results"]` has each analysis's own Result, and `.facts["missing"]` says why any is not
    there. Tables, each a bounded excerpt: `trajectories`, `fronts`, `smoothing`.
    """
    # Checked here, since further down a refusal only empties a section.
    one_of("--prefer", prefer, PREFERENCES)
    checked_measure(realism, pool)
    smoothing, criteria = Smoothing(method, alpha, window), Criteria.of(tau, tau_shape)
    fronts: dict[str, Any] = {"realism": realism, "pool": pool}

    study = open_study(archive, options)
    membership = find_members(study) if study.has_truths else None
    results: dict[str, Result] = {}
    missing: dict[str, str] = {}

    def gather(name: str, analysis: Callable[[], Result], *tables: str) -> None:
        try:
            result = analysis()
            for table in tables:
                result.scan(table)
            _ = result.facts
            results[name] = result
        except InputError as refusal:
            missing[name] = str(refusal)

    compare = partial(multiplicity_result, study, membership)
    gather(
        "multiplicity",
        partial(compare, criteria),
        "statistics",
        "decisions",
        "origins",
        "trajectories",
    )
    # A third of the work.
    on_forecasts = cache(partial(compare, replace(criteria, trajectory=["forecast"])))
    gather("pairs", on_forecasts, "pairs")
    if membership is None:
        missing |= dict.fromkeys(("rashomon", "sweep", "frontier", "select"), _NO_TRUTHS)
    else:
        gather("rashomon", partial(rashomon_result, study, membership), "models")
        gather("sweep", on_forecasts, "sweep")
        gather("frontier", partial(frontier_result, study, **fronts), "models", "calibration")
        choose = partial(select_result, study, membership, prefer=prefer, **fronts)
        gather("select", choose, "models")
    gather("volatility", partial(volatility_result, study), "models")
    if "volatility" in missing:
        missing["ensemble"] = missing["volatility"]
    else:
        gather("ensemble", partial(ensemble_result, study, smoothing), "effect")

    if not results.keys() - {"pairs"}:
        raise InputError(missing["multiplicity"])
    excerpts: dict[str, tuple[str, Callable[[], Any]]] = {
        "trajectories": ("multiplicity", lambda: results["multiplicity"].scan("trajectories")),
        "fronts": ("frontier", partial(fronts_table, study, results)),
        "smoothing": ("ensemble", partial(smoothing_table, study, results)),
    }
    tables = {name: table for name, (needs, table) in excerpts.items() if needs in results}

    own = {"prefer": prefer, "tau": criteria.tau, "tau_shape": criteria.tau_shape} | fronts
    own |= {"method": method, "alpha": alpha, "window": window}
    defaults = report.__kwdefaults__ or {}
    changed = {name: value for name, value in own.items() if value != defaults[name]}
    facts = {"results": results, "missing": missing, "command": command_words(study, changed)}
    settings = own | {"loss": membership and membership.scoring.name}
    result = make_result("report", study, tables, settings=settings, facts=lambda: facts)
    for table in tables:
        result.scan(table)
    return result
