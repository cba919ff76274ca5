"""The overall front as a scatter plot in text."""

import math

import polars as pl
from rich.text import Text

from fmx.output.text import number

WIDTH, HEIGHT, MARGIN = 60, 9, 9


def draw_front(models: pl.DataFrame, marks: dict[str, str], eps: float, measure: str) -> Text:
    """Framed on the Pareto points and the lettered ones. MSE is on a log axis if it can be."""
    framed = models.filter(pl.col("pareto") | pl.col("model").is_in(list(marks)))
    left, low = min(framed["mse"]), min(framed["realism"])
    right, high = max(*framed["mse"], (1 + eps) * left), max(framed["realism"])
    axis = math.log if left > 0 else float

    def column(mse: float) -> int:
        return round((WIDTH - 1) * (axis(mse) - axis(left)) / (axis(right) - axis(left) or 1))

    def row(realism: float) -> int:
        return HEIGHT - 1 - round((HEIGHT - 1) * (realism - low) / (high - low or 1))

    canvas = {(y, column((1 + eps) * left)): (":", "dim") for y in range(HEIGHT)}
    inside = models.filter(pl.col("mse") <= right, pl.col("realism") <= high)
    lettered = pl.col("model").is_in(list(marks))
    taken = set()
    for point in inside.sort(
        "pick", lettered, "pareto", descending=True, maintain_order=True
    ).iter_rows(named=True):
        y, x = row(point["realism"]), column(point["mse"])
        mark = marks.get(point["model"], "*" if point["pareto"] else ".")
        while mark.isalpha() and (y, x) in taken:  # No letter hides another.
            x += 1
        if (y, x) not in taken:
            style = "bold green" if point["pick"] else "cyan" if point["pareto"] else ""
            canvas[y, x] = mark, style
            taken.add((y, x))

    text = Text(no_wrap=True, overflow="crop")
    labels = {0: number(high), HEIGHT // 2: measure, HEIGHT - 1: number(low)}
    for y in range(HEIGHT):
        text.append(f"{labels.get(y, '')[:MARGIN]:>{MARGIN}} |", "dim")
        for x in range(WIDTH + len(marks)):
            text.append(*canvas.get((y, x), (" ", "")))
        text.append("\n")
    ends = number(left), number(right)
    title = "MSE (capitals: Pareto front; colon: tolerance)"
    text.append(f"{'':{MARGIN}} +{'-' * WIDTH}\n", "dim")
    text.append(f"{'':{MARGIN}}  {ends[0]}{title:^{WIDTH - len(''.join(ends))}}{ends[1]}", "dim")
    return text
