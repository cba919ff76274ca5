from fmx.cli import flags
from fmx.cli.command import Command

COMMAND = Command(
    help="Show what was recognised in an archive; -o converts it.",
    tables=("models", "series"),
    options=flags.STUDY,
    makes_archive=True,
)
