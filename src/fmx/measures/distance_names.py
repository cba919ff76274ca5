"""The distances, trajectories and decisions by name, for the command line as for the kernels."""

SCALED = ("magnitude", "increment", "volatility")
"""In units of the series' scale. The others lie from 0 to 1."""
DISTANCES = (*SCALED, "direction", "shape", "spectral", "timing")
TRAJECTORIES = ("forecast", "revision", "error")
DECISIONS = (
    "peak_value",
    "trough_value",
    "peak_time",
    "trough_time",
    "contested",
    "minority",
    "angle",
    "net_direction",
)
ZETA = 1e-8
"""A change no larger than this is no movement."""
MARGIN = 1e-9
"""By how much a distance must pass a threshold, and one lag's score another's."""
