"""Defaults from fmx.toml or pyproject.toml."""

from typing import Any


def with_policy(
    command: str, accepted: set[str], given: dict[str, Any], config: str | None
) -> tuple[dict[str, Any], str | None]:
    """The options with a policy file's defaults under them, and the file that was used."""
    return given, None
