from fmx.cli import flags
from fmx.cli.command import Command

COMMAND = Command(
    help="Measure how much forecasts are revised, and how much of that does harm.",
    tables=("models", "horizons", "quantiles", "series", "revisions"),
    options=flags.STUDY,
    output_options=flags.PLOT,
)
