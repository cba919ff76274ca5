from fmx.cli import flags
from fmx.cli.command import Command, Flag

COMMAND = Command(
    help="Show how much realism a small loss of accuracy buys, and from which model.",
    tables=("models", "points", "picks", "opportunity", "extremes", "calibration", "gap"),
    options={
        "eps": Flag(str, "The tolerance on the best MSE, as 0.05 or 5%.", "SHARE", "0.05"),
        "realism": Flag(
            str,
            "The distance from the truths' distribution.",
            default="w1",
            choices=("w1", "dtw", "w1vec", "opw", "fgw"),
        ),
        "pool": Flag(
            str,
            "Make one front of a series' horizons, or keep them apart.",
            default="horizons under 20 origins",
            choices=("horizons", "none"),
        ),
        "tag": Flag(str, "Count the extremes by this column, such as strategy.", "COLUMN", "model"),
        "max_origins": Flag(int, "The sample a series for w1vec, opw and fgw.", "N", "1000"),
    }
    | flags.SEED
    | flags.STUDY,
    output_options=flags.PLOT,
)
