"""From the paths that a user gives to files, and the model that each file's path names."""

import glob
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from fmx.errors import InputError
from fmx.wording import listing

SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".csv.gz", ".tsv.gz", ".arrow", ".ipc", ".feather")
PREDICTIONS = "pred.npy"
_SUFFIX = re.compile("(?i)(" + "|".join(map(re.escape, (*SUFFIXES, ".txt", ".npy"))) + ")$")
_TRUTH_STEMS = ("truth", "history")


@dataclass
class Found:
    forecasts: list[str] = field(default_factory=list)
    truths: list[str] = field(default_factory=list)
    hubs: list[Path] = field(default_factory=list)


def is_remote(path: str) -> bool:
    return "://" in path


def stem(path: str) -> str:
    return _SUFFIX.sub("", os.path.basename(path))


def find_files(paths: list[str]) -> Found:
    """Expand globs and folders. Beside other files, `truth.*` and `history.*` are truths."""
    found = Found()
    for path in paths:
        if path == "-" or is_remote(path) or (os.path.exists(path) and not os.path.isdir(path)):
            is_truth = len(paths) > 1 and stem(path).lower() in _TRUTH_STEMS
            (found.truths if is_truth else found.forecasts).append(path)
            continue
        matches = [path] if os.path.isdir(path) else sorted(glob.glob(path, recursive=True))
        if not matches:
            raise InputError(f"{path}: no such file or folder. Check the path.")
        files = [file for match in matches for file in _files_in(Path(match), found)]
        if not files:
            raise InputError(f"{path} holds no {listing(SUFFIXES, 9)} or {PREDICTIONS} file.")
        for file in files:
            (found.truths if stem(file).lower() in _TRUTH_STEMS else found.forecasts).append(file)
    found.forecasts = list(dict.fromkeys(found.forecasts))
    return found


def _files_in(path: Path, found: Found) -> list[str]:
    if not path.is_dir():
        return [str(path)]
    if (path / "model-output").is_dir():
        found.hubs.append(path)
        path = path / "model-output"
    files = []
    visited = set()
    for folder, folders, names in os.walk(path, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files += [
            os.path.join(folder, name)
            for name in names
            if name == PREDICTIONS or (name.lower().endswith(SUFFIXES) and name[0] != ".")
        ]
    return sorted(files)


def hub_truths(hub: Path) -> list[str]:
    """A hub's truth: its time series if it has one, else its oracle output, else its only file."""
    folder = hub / "target-data"
    files = _files_in(folder, Found()) if folder.is_dir() else []
    for standard in ("time-series", "oracle-output"):
        if named := [f for f in files if stem(Path(f).relative_to(folder).parts[0]) == standard]:
            return named
    if len(files) > 1:
        raise InputError(
            f"{folder} has several files that could be the truth: {listing(files)}."
            " Choose one with --truth."
        )
    return files


def path_models(files: list[str]) -> dict[str, str]:
    """The shortest names that tell the files' models apart: a hub's folder, a stem, or a path."""
    names = {}
    stems = [stem(file) for file in files]
    unique, alike = len(set(stems)) == len(files), len(set(stems)) == 1
    folders = [os.path.dirname(os.path.abspath(file)) for file in files]
    root = os.path.commonpath(list(set(folders))) if files else ""
    for file, name, folder in zip(files, stems, folders):
        parent = os.path.basename(folder)
        within = folder[len(root) :].strip(os.sep).replace(os.sep, "/")
        in_hub = os.path.basename(os.path.dirname(folder)) == "model-output"
        if in_hub or name[11:] == parent:  # Hub files are named ROUND-MODEL.
            names[file] = parent
        elif file.endswith(PREDICTIONS) or (alike and not unique):
            names[file] = within or parent
        else:
            names[file] = name if unique else f"{within}/{name}".lstrip("/")
    return names


def partition_columns(path: str) -> dict[str, str | None]:
    """The `name=value` folders on a path."""
    if "=" not in path:
        return {}
    pairs = (part.partition("=") for part in Path(path).parts[:-1])
    return {
        name: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, _, value in pairs
        if name and value
    }
