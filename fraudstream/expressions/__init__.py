"""The expression language of mappings, features and rules: a small part of SQL.

`parse` checks one expression. An `Evaluator` computes several of them, a batch at a time.
"""

from fraudstream.batch.paths import ColumnPath, format_path
from fraudstream.expressions.checking import parse
from fraudstream.expressions.errors import ExpressionError
from fraudstream.expressions.evaluation import Evaluator, Rows
from fraudstream.expressions.rows import BatchRows, CellRows, converter
from fraudstream.expressions.tree import Expression, ExpressionKind, WindowCall

__all__ = [
    "BatchRows",
    "CellRows",
    "ColumnPath",
    "Evaluator",
    "Expression",
    "ExpressionError",
    "ExpressionKind",
    "Rows",
    "WindowCall",
    "converter",
    "format_path",
    "parse",
]
