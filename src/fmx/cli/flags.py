"""The options that several commands share, each declared once."""

from fmx.cli.command import Flag
from fmx.measures.loss_table import LOSSES


def _check_plot(path: str | None) -> None:
    if path is not None:
        from fmx.output.plots import check_plot

        check_plot(path)


READING = {
    "truth": Flag(
        list[str], "Truths and history: series, time, truth; or a column a series.", "FILE"
    ),
    "column": Flag(
        list[str], "Say which column plays a role, such as series=store,item.", "ROLE=NAME"
    ),
    "where": Flag(
        str, "Keep the forecast rows that meet an SQL condition on the file's columns.", "SQL"
    ),
    "models": Flag(str, "Keep these models: names or globs, separated by commas.", "NAMES"),
    "step": Flag(
        str, "The length of one horizon, such as 1h, 1d, 1bd, 1w, 1mo or 10.", "STEP", "inferred"
    ),
    "date_format": Flag(str, "How dates are written, such as %d/%m/%Y.", "FORMAT", "inferred"),
}
RESOURCES = {
    "threads": Flag(int, "Threads to use.", "N", "all cores"),
    "memory": Flag(
        str, "Memory to use for data, such as 2GB. The rest spills to disk.", "SIZE", "half"
    ),
    "spill": Flag(
        str, "Where to spill. A cluster's workers must see it too.", "DIR", "temporary folder"
    ),
    "scheduler": Flag(str, "Run on the Dask cluster at this address.", "ADDRESS"),
}
STUDY = {
    "season": Flag(int, "The lag of the naive forecast that sets each series' scale.", "N", "1"),
    "holdout": Flag(str, "Make this share of the last origins the test set.", "SHARE"),
    "min_coverage": Flag(str, "Leave out models that cover less of the cells.", "SHARE", "0.9"),
    "per_series": Flag(bool, "Treat each series as an archive of its own."),
    "transform": Flag(str, "Apply to forecasts and truths first.", choices=("log", "log1p")),
}
EPS = {"eps": Flag(str, "The tolerance on the best loss, as 0.05 or 5%.", "SHARE", "0.05")}
SEED = {"seed": Flag(int, "The seed of anything drawn at random.", "N", "0")}
SELECTION = EPS | {
    "absolute": Flag(bool, "Read --eps in units of the loss, not as a share of the best."),
    "loss": Flag(
        str,
        "What ranks the models.",
        default="mase",
        choices=tuple(LOSSES),
    ),
    "scale": Flag(
        str,
        "Scale losses by the history before the backtest, or before each origin.",
        default="fixed",
        choices=("fixed", "rolling"),
    ),
    "rule": Flag(
        str,
        "Tied means within --eps, or in the model confidence set.",
        default="band",
        choices=("band", "mcs"),
    ),
    "level": Flag(str, "The confidence set's significance level.", "SHARE", "0.1"),
    **SEED,
}
FORMAT = Flag(str, "Print a table in place of the summary.", choices=("csv", "json", "markdown"))
TABLE_OUTPUT = Flag(
    str, "Write the table: .csv, .tsv, .json, .md, .parquet or .arrow.", "FILE", short="-o"
)
ARCHIVE_OUTPUT = Flag(
    str, "Write the archive: .parquet, .csv or .arrow; - pipes it out.", "FILE", short="-o"
)
LAYOUT = Flag(str, "The written archive's layout.", default="long", choices=("long", "nixtla"))
PLOT = {
    "plot": Flag(
        str, "Save the main chart: .png or .svg.", "FILE", is_output=True, prepare=_check_plot
    )
}
CONFIG = Flag(
    str, "Take defaults from this file, or from none.", "FILE", "fmx.toml or pyproject.toml"
)
