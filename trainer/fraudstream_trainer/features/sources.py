"""Finds the columns from which features can be derived: categories, dates and coordinates."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from fraudstream.batch.batch import Batch, Floats, Indexes
from fraudstream.batch.schema import Schema
from fraudstream.batch.times import Clock, clock_of_numbers
from fraudstream.batch.validation import Validator
from fraudstream.expressions import format_path
from fraudstream.features.spec import FieldKind
from fraudstream_trainer.data.leakage import leaks_target
from fraudstream_trainer.data.schema_inference import (
    MANY_VALUES,
    MAX_CATEGORIES,
    reason_by_name,
)

MAX_TIMES, MAX_PLACES = 6, 4
"""Every pair of these gives a feature, so their number is limited."""
FOLLOWED_CATEGORIES, FOLLOWED_PLACES = 4, 2
"""The history follows only the first few, because each one enlarges every stored transaction."""

LATITUDE = re.compile(r"lat(itude)?", re.IGNORECASE)
LONGITUDE = re.compile(r"longitude|long?|lng", re.IGNORECASE)
LATER = "dates after the transaction, which may not be known in time; --keep uses them"
GIVES_LABEL_AWAY = "it gives the label away, so it was probably filled in afterwards"

Place = tuple[str, str]
"""The columns of a latitude and a longitude."""


@dataclass
class Sources:
    categories: list[str] = field(default_factory=list)
    """Those with few values."""
    many_valued: list[str] = field(default_factory=list)
    times: dict[str, str] = field(default_factory=dict)
    """For each column of dates, an expression for its seconds. The transaction's own is last."""
    places: list[Place] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    """The columns that would be sources but are not safe to learn from, each with the reason."""

    @property
    def followed_categories(self) -> list[str]:
        return self.categories[:FOLLOWED_CATEGORIES]

    @property
    def followed_places(self) -> list[Place]:
        return self.places[:FOLLOWED_PLACES]


def column(name: str) -> str:
    return format_path((name,))


def category_key(name: str) -> str:
    return f"lower({column(name)})"


def find_sources(
    batch: Batch,
    learnt: Indexes,
    kinds: Mapping[str, FieldKind],
    clock: Clock,
    own: Schema,
    unused: Mapping[str, str],
    kept: Collection[str],
) -> Sources:
    """`own` has the columns that are inputs as they are, and `unused` says why others are not."""
    sources, labels = Sources(places=_places(batch, own)), batch.has_label & (batch.labels == 1)
    for name in (each.name for each in own.columns if each.kind == "category"):
        is_few = len(set(batch.field(name)[learnt])) <= MAX_CATEGORIES
        if kinds[name] == "text":
            (sources.categories if is_few else sources.many_valued).append(name)
    own_times = batch.times if clock.calendar else None
    for name, reason in unused.items():
        if name == "id" or (name not in kept and reason_by_name(name)):
            continue
        values, dates = batch.field(name), None
        if reason != MANY_VALUES or kinds[name] != "text":
            if len(sources.times) == MAX_TIMES or not (dates := _dates(batch, name, kinds, clock)):
                continue
            values = dates[1] - (0 if own_times is None else own_times)
        # A date before the transaction is known in time, so only its presence can be a leak.
        telling = values if dates is None else np.isnan(values).astype(np.float64)
        if name not in kept and leaks_target(telling[learnt], labels[learnt]):
            sources.refused[name] = GIVES_LABEL_AWAY
        elif dates is None:
            sources.many_valued.append(name)
        elif (
            name not in kept and own_times is not None and (values > 0).sum() > (values <= 0).sum()
        ):
            sources.refused[name] = LATER
        else:
            sources.times[name] = dates[0]
    if own_times is not None and batch.roles.time:
        sources.times[batch.roles.time] = f"CAST({column(batch.roles.time)} AS number)"
    return sources


def _dates(
    batch: Batch, name: str, kinds: Mapping[str, FieldKind], clock: Clock
) -> tuple[str, Floats] | None:
    """An expression for a column's seconds, and those seconds, if all its values are dates."""
    values = batch.field(name)
    if kinds[name] == "time":
        if values.dtype == object:
            values, problems = Validator(clock).convert(values, "time", optional=True)
            if problems:
                return None
        return f"CAST({column(name)} AS number)", values
    if kinds[name] != "number" or np.isnan(values).all():
        return None
    first, last = float(np.nanmin(values)), float(np.nanmax(values))
    unit = clock_of_numbers(first)
    if not unit.calendar or unit != clock_of_numbers(last) or not (seconds := unit.seconds(last)):
        return None
    per_second = round(last / seconds)
    return (f"{column(name)} / {per_second}", values / per_second) if per_second else None


def _places(batch: Batch, own: Schema) -> list[Place]:
    """Two columns are a place if their names differ only in a word for latitude and longitude."""
    numbers = [each.name for each in own.columns if each.kind == "number"]

    def by_rest_of_name(word: re.Pattern[str], limit: float) -> dict[tuple[str, str], str]:
        return {
            (name[: found.start()], name[found.end() :]): name
            for name in numbers
            for found in word.finditer(name)
            if not (np.abs(batch.field(name)) > limit).any()
        }

    latitudes, longitudes = by_rest_of_name(LATITUDE, 90), by_rest_of_name(LONGITUDE, 360)
    places = [(name, longitudes[rest]) for rest, name in latitudes.items() if rest in longitudes]
    return places[:MAX_PLACES]
