from fmx.cli import flags
from fmx.cli.command import Command

COMMAND = Command(
    help="Rank the models and find those that are nearly tied.",
    tables=("models", "horizons", "sweep", "pairs", "skill"),
    options=flags.SELECTION | flags.STUDY,
    output_options=flags.PLOT,
)
