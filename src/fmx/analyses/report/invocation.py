"""The command line that repeats a report, however it was asked for."""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from fmx.archive.study import Study
from fmx.options import Options

_READING = ("where", "models", "step", "date_format")
# A page gets passed around, and an address may hold a password or a signature.
_SECRETS = re.compile(r"(?<=://)[^/]*@|\?.*=.*")


def command_words(study: Study, own: dict[str, Any]) -> list[str]:
    """Every option that is not at its default, except those that cannot change a result."""
    request, defaults = study.archive.request, asdict(Options())
    words = ["fmx", "report", *_paths(request["archive"], "ARCHIVE")]
    for path in _paths(request["truth"], "TRUTH"):
        words += ["--truth", path]
    pins = request["column"] or []
    if isinstance(pins, Mapping):
        pins = [f"{role}={_text(names)}" for role, names in pins.items()]
    for pin in [pins] if isinstance(pins, str) else pins:
        words += ["--column", pin]
    changed = {name: v for name, v in asdict(study.options).items() if v != defaults[name]}
    for name, value in ({name: request[name] for name in _READING} | changed | own).items():
        if value is not None:
            words += ["--" + name.replace("_", "-"), *([] if value is True else [_text(value)])]
    return [*words, "--config", "none"]  # A policy file's options are spelled out above.


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple | set) else str(value)


def _paths(given: Any, stand_in: str) -> list[str]:
    """`stand_in` takes the place of a data frame."""
    items = [] if given is None else given if isinstance(given, list | tuple) else [given]
    paths = [os.fspath(item) if isinstance(item, str | os.PathLike) else stand_in for item in items]
    return [_SECRETS.sub("", path) if "://" in path else path for path in paths]
