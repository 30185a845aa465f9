"""The loop over stacks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from stridewise._workflows.map_tiles.canvas import Canvas
from stridewise._workflows.map_tiles.grid import Grid
from stridewise._workflows.map_tiles.model import Model
from stridewise._workflows.map_tiles.source import Source


def run(
    model: Model,
    source_for: Callable[[Grid], Source],
    canvases_for: Callable[[Grid, list[Any]], list[Canvas]],
    grid: Grid,
    batch: int,
    shows_progress: bool,
) -> list[Canvas]:
    """The model's first answers show its strides, and so settle the grid and the results."""
    source, tiles = source_for(grid), grid.tiles()
    stack = list(itertools.islice(tiles, batch))
    results = model(source.stack(grid.runs(stack))) if stack else _probe(model, source)
    lengths = zip(*[result.shape[2:] for result in results])
    aligned = grid.aligned([math.lcm(*map(line.stride_of, row)) for line, row in zip(grid.lines, lengths)])
    if aligned is not grid:  # the answers still hold for the tiles before the first that moved
        pairs = zip(map(grid.starts_of, stack), map(aligned.starts_of, aligned.tiles()))
        unmoved = len([*itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)])
        grid, source, tiles = aligned, source_for(aligned), aligned.tiles()
        stack = list(itertools.islice(tiles, unmoved))

    canvases, runs = canvases_for(grid, results), grid.runs(stack)
    with _progress_bar(len(grid), shows_progress) as advance:
        while True:
            for canvas in canvases:
                canvas.add(runs, results.pop(0))  # once they are gone, the next stack takes this one's memory
            advance(len(stack))
            if not (stack := list(itertools.islice(tiles, batch))):
                break
            runs = grid.runs(stack)
            results = model(source.stack(runs))
        for canvas in canvases:
            canvas.close()
    return canvases


def _probe(model: Model, source: Source) -> list[Any]:
    """With no tile to give it, the model must still show what its answers are like."""
    try:
        return model(source.blank(0))
    except Exception:  # many take no empty stack
        return model(source.blank(1))


@contextmanager
def _progress_bar(tiles: int, is_shown: bool) -> Iterator[Callable[[int], None]]:
    if not is_shown:
        yield lambda count: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
        task = bar.add_task("tiles", total=tiles)
        yield lambda count: bar.advance(task, count)
