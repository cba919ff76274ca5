"""Sizes past which an archive is refused, each far above real use."""

MODELS = 20_000
HORIZONS = 100_000
QUANTILE_LEVELS = 1_000
PANEL_CELLS = 50_000_000
"""Origins x horizons of one series."""
MEMBERS = 5_000
"""Models that `multiplicity` compares pair by pair."""
