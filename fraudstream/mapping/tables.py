"""Shows a file as the table that a mapping makes of it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from fraudstream.batch.arrays import from_numpy, from_texts
from fraudstream.batch.batch import Indexes
from fraudstream.batch.names import fold
from fraudstream.batch.paths import ColumnPath, format_path
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Cells, Problem, Validator
from fraudstream.codecs.parsed import ABSENT, ARRAYS, Wanted
from fraudstream.errors import FraudstreamError
from fraudstream.expressions import Expression
from fraudstream.expressions.errors import hide_digits, unknown_name
from fraudstream.mapping.mapping import FieldMapping, is_rename
from fraudstream.tables.blocks import Block, Format
from fraudstream.tables.cells import SAMPLE_ROWS, Kind, as_texts, filled, kind_of_cells, raw_cells
from fraudstream.tables.formats import open_format
from fraudstream.tables.header import MAX_COLUMNS, Header
from fraudstream.tables.rows import NOT_A_SINGLE_VALUE, as_text
from fraudstream.tables.selection import USUAL_NAMES
from fraudstream.tables.source import Source

PREVIEW_BLOCKS = 32
"""How far a pipe is read ahead to find rows that pass the filter."""
NOT_SINGLE = (dict, bytes, *ARRAYS)
CHOICES = ("coalesce", "nullif", "CASE", "CASE OF")
"""These pass a column's cells on, so their result may hold numbers although it is text."""


@contextmanager
def open_mapped(source: Source, needed: Collection[str] | None, clock: Clock) -> Iterator[Format]:
    """`needed` has the names of the fields that must exist. With `None`, all of them must."""
    with open_format(source) as file:
        yield MappedFormat(file, source, needed, clock)


class MappedFormat:
    """A `Format` with the mapping's fields, then the other columns, and only the rows that pass."""

    def __init__(
        self, file: Format, source: Source, needed: Collection[str] | None, clock: Clock
    ) -> None:
        assert source.mapping is not None
        self.name, self.decimal, self.unit = file.name, file.decimal, file.unit
        self.fraction_read = file.fraction_read
        self._file, self._mapping, self._clock = file, source.mapping, clock
        self._columns = Header(file.header, source.name)
        self._paths = Wanted({})
        self._read_ahead: Iterator[Block] | None = None
        fields = self._available_fields(needed)
        self._preview = self._first_rows(source, fields)
        replaced = _replaced_columns(self._mapping, source) if needed is None else set()
        self.header: Sequence[str] = fields + [
            name
            for name in self._other_columns()
            if not self._mapping.expression(name)
            and tuple(map(fold, map(str, (*self._mapping.root, name)))) not in replaced
        ]

    def kind_of(self, position: int) -> Kind | None:
        name = self.header[position]
        expression, at = self._mapping.expression(name), self._plain_position(name)
        if expression and (kind := _stated_kind(expression)):
            return kind
        if at is not None:
            kind = self._file.kind_of(at)
            # The file's own guess is made from its first rows, which may be other events.
            if kind is None or self._mapping.where is None:
                return kind
        nested = [
            isinstance(c, NOT_SINGLE)
            for c in self._first_cells(name)
            if c is not None and c is not ABSENT
        ]
        if sum(nested) > len(nested) / 2:
            return None
        return kind_of_cells(filled(self.sample(position)), self.decimal)

    def sample(self, position: int) -> list[str]:
        cells = self._first_cells(self.header[position])
        return [
            as_text(cell).replace(".", self.decimal) if isinstance(cell, float) else as_text(cell)
            for cell in cells
            if not isinstance(cell, (Problem, *NOT_SINGLE))
        ]

    def blocks(self, kinds: Mapping[int, Kind]) -> Iterator[Block]:
        names = {self.header[position]: kind for position, kind in kinds.items()}
        for block in self._read_ahead or self._file.blocks(self._source_kinds(names)):
            rows, problems = self._filter(block)
            malformed = {at: problem.complaint for at, problem in problems.items()}
            malformed |= block.malformed
            rows = np.union1d(rows, list(malformed)).astype(np.intp) if malformed else rows
            malformed = {int(rows.searchsorted(at)): text for at, text in malformed.items()}
            cells = {}
            for position in kinds:
                name = self.header[position]
                cells[position], complaints = _to_arrow(self._field(block, name, rows))
                malformed = {
                    at: f"column {name} {text}" for at, text in complaints.items()
                } | malformed
            kept = np.zeros(len(block.lines), bool)
            kept[rows] = True
            lines = [block.lines[at] for at in rows.tolist()]
            text = _text_of(block, rows)
            yield replace(
                block, cells=cells, lines=lines, text=text, malformed=malformed, kept=kept
            )

    def _available_fields(self, needed: Collection[str] | None) -> list[str]:
        """A file that is to be scored may lack the columns of other fields, such as the label."""
        mapping = self._mapping
        uses = {"where": [path for path, _ in mapping.where.columns]} if mapping.where else {}
        uses |= {"root": [mapping.root]} if mapping.root else {}
        for name in mapping.fields:
            sources = mapping.sources(name)
            is_needed = needed is None or fold(name) in map(fold, needed)
            if is_needed or all(self._columns.has(str(path[0])) for path in sources):
                uses[f"field {name}"] = sources
        for use, paths in uses.items():
            for path in paths:
                if self._columns.has(format_path(path)) and len(path) > 1:
                    advice = f'Write "{format_path(path)}" in double quotes: it is one column.'
                else:
                    advice = unknown_name("column", str(path[0]), self._columns.names)
                if not self._columns.has(str(path[0])):
                    problem = f"{self.name} does not fit the mapping's {use}. {advice}"
                    raise FraudstreamError(hide_digits(problem))
        return [name for name in mapping.fields if f"field {name}" in uses]

    def _first_rows(self, source: Source, fields: list[str]) -> list[tuple[Block, Indexes]]:
        """Blocks from the start of the file, each with those of its rows that pass the filter."""
        kinds = self._source_kinds(dict.fromkeys(fields, Kind.TEXT))
        if not self._mapping.root:
            plain = (at for at in range(len(self._file.header)) if self._file.kind_of(at))
            kinds = {at: self._kind_for_mapping(at) for at in plain} | kinds
        preview, held, count = [], [], 0
        with ExitStack() as stack:
            file = self._file if source.is_pipe else stack.enter_context(open_format(source))
            blocks = file.blocks(kinds or {0: Kind.NESTED})
            for block in islice(blocks, PREVIEW_BLOCKS if source.is_pipe else None):
                held += [block] * source.is_pipe
                if len(rows := self._filter(block)[0]):
                    preview.append((block, rows))
                count += len(rows)
                if count >= SAMPLE_ROWS or len(preview) >= PREVIEW_BLOCKS:
                    break
        if source.is_pipe:
            self._read_ahead = chain(held, blocks)
        return preview

    def _other_columns(self) -> Sequence[str]:
        root = self._mapping.root
        if not root:
            return self._file.header
        found = (self._cells(block, root, rows) for block, rows in self._preview)
        keys = dict.fromkeys(k for o in chain.from_iterable(found) if type(o) is dict for k in o)
        if not keys:
            passes = " that passes the mapping's where" if self._mapping.where else ""
            raise FraudstreamError(
                f"{self.name}: no row{passes} has an object at {hide_digits(format_path(root))}, "
                "which is the mapping's root; correct the mapping"
            )
        return list(islice({fold(key): key for key in keys}.values(), MAX_COLUMNS + 1))

    def _source_kinds(self, names: Mapping[str, Kind]) -> dict[int, Kind]:
        """The columns of the file that the filter and these fields read."""
        plain = {name: at for name in names if (at := self._plain_position(name)) is not None}
        kinds = {at: names[name] for name, at in plain.items()}
        computed = {name: "any" for name in names if name not in plain}
        for path in (*self._mapping.paths(computed), *filter(None, [self._mapping.root])):
            at = self._columns.find(str(path[0]))
            if len(path) > 1 or path == self._mapping.root:
                kinds[at] = Kind.NESTED
            elif kinds.get(at) not in (Kind.NESTED, Kind.ID, Kind.ENTITY):
                kinds[at] = self._kind_for_mapping(at)
        # A column that is read under two names may be a number under only one of them.
        twice = [at for at in plain.values() if [*plain.values()].count(at) > 1]
        kinds |= {at: Kind.TEXT for at in twice if kinds[at] is Kind.NUMBER}
        return kinds or {0: Kind.NESTED}

    def _kind_for_mapping(self, at: int) -> Kind:
        """A column that starts empty may hold objects further down."""
        return Kind.NESTED if self._file.kind_of(at) in (None, Kind.BLANK) else Kind.TEXT

    def _plain_position(self, name: str) -> int | None:
        """The column of the file that is this field unchanged, if there is one."""
        expression = self._mapping.expression(name)
        if expression is None and not self._mapping.root:
            return list(self._file.header).index(name)
        if expression and is_rename(expression) and len(path := expression.columns[0][0]) == 1:
            return self._columns.find(str(path[0]))
        return None

    def _filter(self, block: Block) -> tuple[Indexes, dict[int, Problem]]:
        rows = np.arange(len(block.lines))
        return self._mapping.filter(
            lambda path, rows: self._cells(block, path, rows), rows, self._validator(block)
        )

    def _field(self, block: Block, name: str, rows: Indexes) -> pa.Array | Cells:
        if (at := self._plain_position(name)) is not None:
            return _take(block.cells[at], rows)
        return self._mapping.field(
            name, lambda path, rows: self._cells(block, path, rows), rows, self._validator(block)
        )

    def _first_cells(self, name: str) -> list[Any]:
        cells: list[Any] = []
        for block, rows in self._preview:
            found = self._field(block, name, rows[: SAMPLE_ROWS - len(cells)])
            cells += as_texts(found).to_pylist() if isinstance(found, pa.Array) else list(found)
        return [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]

    def _cells(self, block: Block, path: ColumnPath, rows: Indexes) -> Cells:
        column = _take(block.cells[self._columns.find(str(path[0]))], rows)
        if isinstance(column, pa.Array):
            if len(path) == 1 and not pa.types.is_nested(column.type):
                is_number = self._mapping.reads_as_number(path)
                kind = Kind.NUMBER if is_number else Kind.TEXT
                return raw_cells(column, kind, self._validator(block).decimal)
            column = column.to_pylist(maps_as_pydicts="lossy")
        return [self._paths.find(cell, path[1:]) for cell in column]

    def _validator(self, block: Block) -> Validator:
        return Validator(self._clock, (block.file or self).decimal)


def _stated_kind(expression: Expression) -> Kind | None:
    """The kind of a computed field. Text is a category even if it is all digits."""
    if expression.kind in ("number", "time"):
        return Kind.NUMBER
    is_cast = any(node.op == "CAST" for node in expression.root.walk())
    is_open = is_rename(expression) or (expression.root.op in CHOICES and not is_cast)
    return None if is_open else Kind.TEXT


def _replaced_columns(mapping: FieldMapping, source: Source) -> set[tuple[str, ...]]:
    """The folded paths of the columns that a field stands for, unless the user names them too.

    They must not become inputs or be replayed: the source of a label would give the label away,
    and the source of a card is the card number.
    """
    flags = source.roles
    roles = {role: fold(getattr(flags, role) or usual) for role, usual in USUAL_NAMES.items()}
    named = {*roles.values(), *map(fold, (*flags.entities, *flags.drop))}
    replaced = set()
    for name, expression in mapping.fields.items():
        sources = mapping.sources(name)
        is_only_source = len(sources) == 1 and (is_rename(expression) or fold(name) in named)
        if is_only_source or fold(name) in (roles["label"], roles["time"]):
            replaced |= {tuple(map(fold, map(str, path))) for path in sources}
    return {path for path in replaced if path[-1] not in named}


def _take(column: pa.Array | list[Any], rows: Indexes) -> pa.Array | list[Any]:
    if len(rows) == len(column):
        return column
    if isinstance(column, list):
        return list(map(column.__getitem__, rows.tolist()))
    return column.take(from_numpy(rows))


def _text_of(block: Block, rows: Indexes) -> Callable[[int], str]:
    return lambda at: block.text(int(rows[at]))


def _to_arrow(cells: pa.Array | Cells) -> tuple[pa.Array, dict[int, str]]:
    """A field's cells as a format delivers them, and what is wrong with those that cannot be."""
    if isinstance(cells, pa.Array):
        return cells, {}
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return from_numpy(cells), {}
    complaints = {
        at: getattr(cell, "complaint", NOT_A_SINGLE_VALUE)
        for at, cell in enumerate(cells)
        if isinstance(cell, (Problem, *NOT_SINGLE))
    }
    values = [ABSENT if at in complaints else cell for at, cell in enumerate(cells)]
    if set(map(type, values)) == {float}:  # As text, they would need the file's decimal mark.
        return from_numpy(np.array(values)), complaints
    return from_texts(map(as_text, values)), complaints
