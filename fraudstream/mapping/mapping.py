"""A mapping, and how it applies to columns of cells. Files and messages share this code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from fraudstream.batch.batch import Indexes, objects
from fraudstream.batch.envelope import reads_envelope
from fraudstream.batch.names import fold
from fraudstream.batch.paths import ColumnPath, format_path
from fraudstream.batch.validation import Cells, Problem, Validator
from fraudstream.codecs.parsed import ReadCells
from fraudstream.expressions import CellRows, Evaluator, Expression
from fraudstream.expressions.errors import hide_digits
from fraudstream.expressions.rows import BadValue, to_cells
from fraudstream.expressions.vectors import is_null, is_true


@dataclass(frozen=True)
class FieldMapping:
    """The paths in its expressions start at the top of an event, whatever `root` is."""

    fields: Mapping[str, Expression] = field(default_factory=dict)
    where: Expression | None = None
    root: ColumnPath = ()
    """The object that holds the fields that are not named in `fields`."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Another process compiles the expressions again."""
        return FieldMapping, (self.fields, self.where, self.root)

    def expression(self, name: str) -> Expression | None:
        return self.fields.get(name) or self._by_folded.get(fold(name))

    def sources(self, name: str) -> list[ColumnPath]:
        """The paths that a field is read or computed from."""
        if expression := self.expression(name):
            return list(dict.fromkeys(path for path, _ in expression.columns))
        return [(*self.root, name)]

    def paths(self, kinds: Mapping[str, str]) -> dict[ColumnPath, str]:
        """What the filter and these fields read. A path with several kinds has the kind "any"."""
        uses: list[tuple[ColumnPath, str]] = list(self.where.columns if self.where else ())
        for name, kind in kinds.items():
            expression = self.expression(name)
            if expression is None or is_rename(expression):
                uses.append((self.sources(name)[0], kind))
            else:
                uses += expression.columns
        paths: dict[ColumnPath, str] = {}
        for path, kind in uses:
            paths[path] = kind if paths.get(path, kind) == kind else "any"
        return paths

    def reads_as_number(self, path: ColumnPath) -> bool:
        """Whether every use of the path needs a number, so that it may be parsed as one."""
        return self._kinds.get(path) == "number"

    @property
    def reads_envelope(self) -> bool:
        return reads_envelope([self.root, *self._kinds])

    def filter(
        self, cells: ReadCells, rows: Indexes, validator: Validator
    ) -> tuple[Indexes, dict[int, Problem]]:
        """The rows that pass `where`, and by row the problems that kept it from deciding.

        A row for which the condition is false is another event, whatever else is wrong with it.
        """
        if self.where is None:
            return rows, {}
        values = _cell_rows(cells, rows, validator)
        [answers] = self._evaluators[self.where].evaluate(values)
        passes = is_true(answers)
        is_open = passes | is_null(answers)
        bad = {at: value for at, value in values.bad_values.items() if is_open[at]}
        problems = {
            int(rows[at]): _problem("the mapping's where cannot be decided", value)
            for at, value in bad.items()
        }
        passes[list(bad)] = False
        return rows if passes.all() else rows[passes], problems

    def field(self, name: str, cells: ReadCells, rows: Indexes, validator: Validator) -> Cells:
        """A field's cells, not yet validated. One that could not be computed is a `Problem`."""
        expression = self.expression(name)
        if expression is None or is_rename(expression):
            return cells(self.sources(name)[0], rows)
        values = _cell_rows(cells, rows, validator)
        computed = to_cells(self._evaluators[expression].evaluate(values)[0])
        if not values.bad_values:
            return computed
        marked: Sequence[object] = [
            _problem("cannot be computed", bad) if (bad := values.bad_values.get(at)) else cell
            for at, cell in enumerate(computed.tolist())
        ]
        return objects(marked)

    @cached_property
    def _kinds(self) -> dict[ColumnPath, str]:
        return self.paths(dict.fromkeys(self.fields, "any"))

    @cached_property
    def _by_folded(self) -> dict[str, Expression]:
        # `run` has one spelling, as it has in a message.
        return {fold(name): each for name, each in self.fields.items() if fold(name) != "run"}

    @cached_property
    def _evaluators(self) -> dict[Expression, Evaluator]:
        expressions = filter(None, [self.where, *self.fields.values()])
        return {expression: Evaluator([expression]) for expression in expressions}


def is_rename(expression: Expression) -> bool:
    return expression.root.op == "COLUMN"


def _cell_rows(cells: ReadCells, rows: Indexes, validator: Validator) -> CellRows:
    """In an expression, a time is always a calendar time."""
    on_calendar = replace(validator, clock=replace(validator.clock, calendar=True))
    return CellRows(len(rows), lambda path: cells(path, rows), on_calendar)


def _problem(failure: str, value: BadValue) -> Problem:
    subject = "a value in it" if value.path is None else hide_digits(format_path(value.path))
    return Problem(value.problem.cause, f"{failure}: {subject} {value.problem.complaint}")
