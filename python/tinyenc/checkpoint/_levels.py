"""Where one config can mean two tables: the rounding of level scales, and the old indexing.

Each type of table says in the factory's survey which of its levels are in doubt.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from typing import Any

from tinyenc import _core
from tinyenc._model import Encoding, create_silently
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.config._diagnostics import warn
from tinyenc.config._factory import survey

MAX_BORDERLINE_LEVELS = 16
"""Every subset of them is tried. Real configs have a handful."""


def realigned(encoding: Encoding, alignment: int) -> Encoding:
    rebuilt = create_silently(encoding.n_input_dims, encoding.hyperparams(), alignment)
    return rebuilt.with_max_level(encoding.max_level)


def revised(
    encoding: Encoding, scales: Mapping[int, float], legacy_indexing: Collection[int] = ()
) -> Encoding:
    """Changes levels, which are given by their place in `Encoding.levels`."""
    return Encoding(_core.revised(encoding._native, dict(scales), set(legacy_indexing)))


def _notes(encoding: Encoding, config: Any = None) -> list[_core.LevelNote]:
    """`config` is what the encoding was made from, which says more than its canonical form."""
    return survey(
        encoding.n_input_dims, encoding.hyperparams() if config is None else config
    ).levels


def _numbered(indices: Collection[int]) -> str:
    return f"level{'s' * (len(indices) > 1)} {', '.join(map(str, indices))}"


def with_choices_of(stored: Encoding, encoding: Encoding, config: Any) -> Encoding:
    """Settles what `config` leaves open as `stored` does, which may have been loaded with it."""
    scales, legacy = {}, []
    notes = zip(stored.levels, _notes(stored), _notes(encoding, config), strict=True)
    for i, (level, theirs, ours) in enumerate(notes):
        if theirs.has_given_scale and not ours.has_given_scale:
            scales[i] = level.scale
        if theirs.given_legacy_indexing and ours.given_legacy_indexing is None:
            legacy.append(i)
    return revised(encoding, scales, legacy)


def roundings_that_fit(encoding: Encoding, sizes: Collection[int]) -> list[dict[int, float]]:
    """The choices of other scales that give one of `sizes`; two are enough to know of several."""
    borderline = [
        (i, note.other_scale, note.other_extra_params)
        for i, note in enumerate(_notes(encoding))
        if note.other_scale is not None
    ]
    if len(borderline) > MAX_BORDERLINE_LEVELS:
        return []
    changes = {size - encoding.n_params for size in sizes}
    choices = (
        {i: scale for i, scale, _ in subset}
        for count in range(1, len(borderline) + 1)
        for subset in itertools.combinations(borderline, count)
        if sum(change for _, _, change in subset) in changes
    )
    return list(itertools.islice(choices, 2))


def describe_rounding(encoding: Encoding, scales: Mapping[int, float]) -> str:
    levels = revised(encoding, scales).levels
    return (
        f"the machine that wrote it rounded {_numbered(scales)} the other way, to the resolution "
        + ", ".join(str(levels[i].resolution) for i in scales)
    )


def remedy_for_rounding(encoding: Encoding, scales: Mapping[int, float]) -> str:
    tables = [note.table for note in _notes(encoding)]
    levels = list(zip(tables, revised(encoding, scales).levels, strict=True))
    return "add " + " and ".join(
        f'to the config of {table} "level_scales": {[x.scale for at, x in levels if at == table]}'
        for table in dict.fromkeys(tables[i] for i in scales)
    )


def with_indexing_of_its_age(encoding: Encoding, config: Any, known_old: bool) -> Encoding:
    """Indexes as tiny-cuda-nn did before 2.0 if the file is that old, and refuses to guess."""
    in_doubt = {
        i: note.table
        for i, note in enumerate(_notes(encoding, config))
        if note.has_other_indexing and note.given_legacy_indexing is None
    }
    if not in_doubt:
        return encoding
    difference = f"tiny-cuda-nn before 2.0 (June 2025) indexed {_numbered(in_doubt)} differently"
    if not known_old:
        raise CheckpointError(
            f"{difference}, and the file cannot tell its age: set legacy_indexing in the config "
            f"of {' and '.join(dict.fromkeys(in_doubt.values()))}, to true if it was trained with "
            "such a release and to false if not"
        )
    warn(f"{difference}, and the file is that old, so legacy_indexing is set")
    return revised(encoding, {}, in_doubt)
