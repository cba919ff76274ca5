from fmx.cli import flags
from fmx.cli.command import Command, Flag

COMMAND = Command(
    help="Make an archive of oracle forecasts of the stochastic Mackey-Glass system.",
    tables=("gap",),
    options={
        "sigma": Flag(str, "Noise levels, a series each.", "LEVELS", "0.01,0.02,0.05"),
        "length": Flag(int, "Observations in each series.", "N", "6000"),
        "horizon": Flag(int, "Steps to forecast.", "N", "200"),
        "stride": Flag(int, "Steps between origins.", "N", "37"),
        "rollouts": Flag(int, "Futures drawn from each origin, for the mean and gap.", "N", "1000"),
        "samples": Flag(int, "Sample paths to write for oracle-mean.", "N", "0"),
    }
    | flags.SEED,
    reads_archive=False,
    makes_archive=True,
)
