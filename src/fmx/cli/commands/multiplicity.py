from fmx.cli import flags
from fmx.cli.command import Command, Flag
from fmx.measures.distance_names import DISTANCES, TRAJECTORIES

COMMAND = Command(
    help="Measure how the tied models disagree.",
    tables=(
        *("statistics", "decisions", "pairs", "origins"),
        *("proxy", "bounds", "sweep", "trajectories"),
    ),
    options={
        **flags.SELECTION,
        "tau": Flag(
            str, "A gap counts as large above this share of the best MASE.", "SHARE", "0.5"
        ),
        "tau_shape": Flag(
            str, "The same threshold for the distances that lie from 0 to 1.", "SHARE", "0.5"
        ),
        "distance": Flag(list[str], "Only these distances.", default="all", choices=DISTANCES),
        "trajectory": Flag(
            list[str], "Only these trajectories.", default="all", choices=TRAJECTORIES
        ),
        **flags.STUDY,
    },
    output_options=flags.PLOT,
)
