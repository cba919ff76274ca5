"""Defaults from fmx.toml or pyproject.toml.

Shared options stand at the top, and a command's own in a table of its name. Flags win.
"""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fmx.cli import flags
from fmx.cli.command import Flag
from fmx.cli.main import declarations
from fmx.errors import InputError
from fmx.wording import unknown

NO_FILE = "none"
# A file in a checkout must not be able to send the data to another machine.
_SHARED = {
    key: flag
    for key, flag in (flags.SELECTION | flags.STUDY | flags.READING | flags.RESOURCES).items()
    if key != "scheduler"
}
_NAMED_VALUES = ("column", "max", "min")
"""Lists of NAME=VALUE, which a file writes as a table. A flag replaces only its own NAME."""
_PATHS = ("truth", "spill", "baseline")


def with_policy(
    command: str, accepted: set[str], given: dict[str, Any], config: str | None
) -> tuple[dict[str, Any], str | None]:
    """The options with a policy file's defaults under them, and the file that was used."""
    found = _find(config)
    if found is None:
        return given, None
    path, policy = found
    try:
        defaults = _defaults(policy, command, path.parent)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
    merged = {key: value for key, value in defaults.items() if key in accepted} | given
    for key in set(_NAMED_VALUES) & set(defaults) & set(given):
        replaced = set(map(_name_of, given[key]))
        merged[key] = [item for item in defaults[key] if _name_of(item) not in replaced] + given[
            key
        ]
    return merged, str(path)


def _name_of(item: str) -> str:
    return item.partition("=")[0].strip()


def _find(config: str | None) -> tuple[Path, dict[str, Any]] | None:
    if config == NO_FILE:
        return None
    usual = filter(Path.is_file, [Path("fmx.toml"), Path("pyproject.toml")])
    for path in usual if config is None else [Path(config)]:
        try:
            content = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"Cannot read {path}: {cause}. Mend it, or pass --config {NO_FILE}."
            ) from error
        tool = content.get("tool")
        if isinstance(tool, dict) and isinstance(tool.get("fmx"), dict):
            return path, tool["fmx"]
        if path.name != "pyproject.toml":
            return path, content
        if config:
            raise InputError(f"{path} has no [tool.fmx] table. Add one, or leave out --config.")
    return None


def _defaults(policy: dict[str, Any], command: str, folder: Path) -> dict[str, Any]:
    """Every command's table is checked, so that a slip shows whichever command is run."""
    own = {name: declared.options for name, declared in declarations().items()}
    reading = {key: flag for key, flag in _SHARED.items() if key in flags.READING | flags.RESOURCES}
    shared = {key: value for key, value in policy.items() if key not in own}
    for key in map(_option, shared):
        homes = [name for name, options in own.items() if key in options]
        if homes and key not in _SHARED:
            home = command if command in homes else homes[0]
            raise InputError(f"'{key}' is not a shared option. Move it under [{home}].")
        if key not in _SHARED:
            raise unknown("key", key, [*_SHARED, *own])
    defaults = _read(shared, _SHARED, folder)
    for name in (name for name in own if name in policy):
        if not isinstance(policy[name], dict):
            raise InputError(f"'{name}' is a command. Write [{name}] and its options below it.")
        section = _read(policy[name], own[name] | reading, folder)
        if name == command:
            defaults |= section
    return defaults


def _option(key: str) -> str:
    return key.replace("-", "_")


def _read(table: dict[str, Any], known: dict[str, Flag], folder: Path) -> dict[str, Any]:
    options = {}
    for spelled, value in table.items():
        key = _option(spelled)
        if key not in known:
            raise unknown("key", spelled, known)
        value = _as_flag(key, value, known[key])
        if key in _PATHS:
            many = isinstance(value, list)
            paths = [p if "://" in p else str(folder / p) for p in (value if many else [value])]
            value = paths if many else paths[0]
        options[key] = value
    return options


def _as_flag(key: str, value: Any, flag: Flag) -> Any:
    """What the command line would have passed."""
    if key in _NAMED_VALUES and isinstance(value, dict):
        return list(_named_values(value))
    if flag.type == list[str]:
        values = value if isinstance(value, list) else [value]
        if all(isinstance(item, str) for item in values):
            return values
    elif key == "models" and isinstance(value, list):
        return ",".join(map(str, value))
    elif type(value) is flag.type:
        return value
    elif flag.type in (str, float) and type(value) in (int, float):
        return flag.type(value)
    kinds = {bool: "true or false", int: "a whole number", float: "a number"}
    wanted = "a table" if key in _NAMED_VALUES else kinds.get(flag.type, "text in quotes")
    raise InputError(f"'{key}' is {value!r}. Give {wanted}.")


def _named_values(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """TOML reads the bare key `forecast.direction.range` as nested tables."""
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from _named_values(value, f"{prefix}{name}.")
        else:
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            yield f"{prefix}{name}={text}"
