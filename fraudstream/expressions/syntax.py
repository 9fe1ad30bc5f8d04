"""Parses text with sqlglot, and keeps only the syntax that is on the allow-list.

sqlglot knows all of SQL, where words such as `date` and `user` have a meaning. So it never sees a
name or a value: each is replaced by its index in a list before the tokens are parsed.
"""

import re
from dataclasses import replace
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from fraudstream.batch.paths import KEYWORDS, RESERVED, quote
from fraudstream.expressions.errors import ExpressionError, unknown_name
from fraudstream.expressions.tree import PREDICATES, ExpressionKind, TreeNode

MAX_NESTING = 16
MAX_DEPTH = 64
TOO_DEEP = f"Operations can be applied to one another only {MAX_DEPTH} deep."
INVALID = "This is not a valid expression."
CAST_KINDS: dict[str, ExpressionKind] = {
    **{"number": "number", "double": "number", "float": "number", "text": "text", "id": "id"},
    **{"varchar": "text", "boolean": "boolean", "time": "time", "timestamp": "time"},
}
OPERATORS: dict[type, str] = {
    **{exp.Or: "OR", exp.And: "AND", exp.Not: "NOT", exp.Neg: "NEG", exp.DPipe: "||"},
    **{exp.EQ: "=", exp.NEQ: "!=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="},
    **{exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.Tuple: "TUPLE"},
    **{exp.In: "IN", exp.Between: "BETWEEN", exp.Like: "LIKE", exp.ILike: "ILIKE", exp.Is: "IS"},
}
INFIX = {*PREDICATES, "<>", "==", "||", "+", "-", "*", "/", "%", ",", "AND", "OR"}
INFIX |= {"WHEN", "THEN", "ELSE"}
NULL = TreeNode("LITERAL", source="NULL")


class _Tokenizer(Tokenizer):
    KEYWORDS: ClassVar[dict[str, TokenType]] = {
        symbol: Tokenizer.KEYWORDS[symbol] for symbol in ("<=", ">=", "<>", "!=", "==", "||")
    }


def read_tree(text: str) -> TreeNode:
    """The tree of the expression, with the kinds of its literals only."""
    tokenizer = _Tokenizer()
    try:
        reader = _Reader(tokenizer.tokenize(text), len(text))
    except TokenError:
        position = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        raise ExpressionError("A quote or a comment is not closed.", position) from None
    try:
        return reader.node(Parser().parse_into(exp.Condition, reader.simplified(), text)[0], 0)
    except (ParseError, RecursionError) as error:
        place = (getattr(error, "errors", None) or [{}])[0]
        tokens = (
            t for t in reader.output if (t.line, t.col) == (place.get("line"), place.get("col"))
        )
        position = next((token.start for token in tokens), 0)
        too_deep = isinstance(error.__cause__ or error, RecursionError)
        raise ExpressionError(TOO_DEEP if too_deep else INVALID, position) from None


class _Reader:
    def __init__(self, tokens: list[Token], length: int) -> None:
        self.unread = [Token(TokenType.BREAK, "", start=length), *reversed(tokens)]
        self.output: list[Token] = []
        self.leaves: list[TreeNode] = []
        self.open: list[Token] = []
        """The parentheses and CASEs that are not closed yet."""

    def simplified(self) -> list[Token]:
        """Values and operators must alternate: sqlglot would overlook a missing one."""
        after_value = False
        while len(self.unread) > 1 or not after_value:
            token = self.unread.pop()
            after_value = self._operator(token) if after_value else self._value(token)
            if len(self.open) > MAX_NESTING:
                problem = f"Parentheses and CASE can be nested only {MAX_NESTING} deep."
                raise ExpressionError(problem, token.start)
        if self.open:
            raise ExpressionError(
                f"This {self.open[-1].text!r} is not closed.", self.open[-1].start
            )
        return self.output

    def _value(self, token: Token) -> bool:
        """Read a token where a value must begin, and return whether the value is complete."""
        word, following = _word(token), _word(self.unread[-1]) if self.unread else ""
        if word == "." and self.unread[-1].token_type == TokenType.NUMBER:
            token.token_type, token.text = TokenType.NUMBER, "0." + self.unread.pop().text
        if token.token_type == TokenType.STRING:
            self._leaf(token, TreeNode("LITERAL", (), "text", token.text, quote(token.text)))
        elif token.token_type == TokenType.NUMBER:
            if not re.fullmatch(r"\d+\.?\d*([eE][-+]?\d+)?", token.text, re.ASCII):
                raise ExpressionError("This is not a valid number.", token.start)
            self._leaf(token, TreeNode("LITERAL", (), "number", float(token.text), token.text))
        elif word in ("(", "-", "+") or (word in RESERVED - {"AND", "OR"} and following != "."):
            self._keep(token)
            if word in ("(", "CASE"):
                self.open.append(token)
            if (word, following) == ("CASE", "WHEN"):
                self._keep(self.unread.pop())
            return word in ("NULL", "TRUE", "FALSE")
        elif token.token_type == TokenType.VAR and following == "(" and word not in KEYWORDS:
            self._leaf(token, TreeNode(token.text.lower()))
            self.output[-1].token_type = TokenType.VAR
            return False
        elif _is_name(token) and (word not in RESERVED or following == "."):
            self._leaf(token, TreeNode("COLUMN", value=self._path(token)))
        else:
            raise ExpressionError("A value is expected here.", token.start)
        return True

    def _operator(self, token: Token) -> bool:
        """Read a token that follows a value, and return whether a value is still complete."""
        word, inside = _word(token), _word(self.open[-1]) if self.open else ""
        if word == "AS" and inside == "(":
            name = self.unread.pop()
            if (kind := CAST_KINDS.get(name.text.lower())) is None:
                raise ExpressionError(unknown_name("type", name.text, CAST_KINDS), name.start)
            self._keep(token, TokenType.COMMA)
            self._leaf(name, TreeNode("AS", kind=kind))
            return True
        if (inside, word) in (("(", ")"), ("CASE", "END")):
            self.open.pop()
        elif word == "NOT" and _word(self.unread[-1]) in ("IN", "BETWEEN", "LIKE", "ILIKE"):
            pass
        elif word not in INFIX:
            problem = "An operator is expected here. Put text and windows in single quotes, and a "
            raise ExpressionError(problem + "name with spaces in double quotes.", token.start)
        self._keep(token)
        return word not in INFIX

    def _path(self, first: Token) -> tuple[str | int, ...]:
        path: list[str | int] = [first.text]
        while (word := _word(self.unread[-1])) in (".", "["):
            start, part = self.unread.pop().start, self.unread.pop()
            if word == "." and _is_name(part):
                path.append(part.text)
            elif (
                word == "["
                and re.fullmatch("[0-9]{1,6}", _word(part))
                and _word(self.unread.pop()) == "]"
            ):
                path.append(int(part.text))
            else:
                raise ExpressionError('Write a path like order."Line Items"[0].price.', start)
        return tuple(path)

    def _keep(self, token: Token, token_type: TokenType | None = None) -> None:
        token.token_type = token_type or Tokenizer.KEYWORDS.get(_word(token), token.token_type)
        self.output.append(token)

    def _leaf(self, token: Token, node: TreeNode) -> None:
        token.text = str(len(self.leaves))
        self._keep(token, TokenType.NUMBER)
        self.leaves.append(replace(node, position=token.start))

    def node(self, tree: Any, depth: int, position: int = 0) -> TreeNode:
        """Our tree for sqlglot's. An operator has the position of its first operand."""
        if depth > MAX_DEPTH:
            raise ExpressionError(TOO_DEEP, position)
        op = OPERATORS.get(type(tree), "")
        match tree:
            case exp.Paren():
                return self.node(tree.this, depth, position)
            case exp.Literal():
                return self.leaves[int(tree.this)]
            case exp.Null():
                return replace(NULL, position=position)
            case exp.Boolean():
                return TreeNode("LITERAL", (), "boolean", float(tree.this), tree.sql(), position)
            case exp.Anonymous():
                call = self.leaves[int(tree.this)]
                args = (self.node(arg, depth + 1, call.position) for arg in tree.expressions)
                return replace(call, args=tuple(args))
            case exp.Case():
                op = "CASE OF" if tree.this else "CASE"
                parts = [tree.this] if tree.this else []
                parts += [
                    each.args.get(key) for each in tree.args["ifs"] for key in ("this", "true")
                ]
                parts.append(tree.args.get("default") or exp.Null())
                op = op if tree.args["ifs"] else ""
            case exp.And() | exp.Or():
                parts = list(tree.flatten(unnest=False))
            case exp.In() if not tree.expressions:
                raise ExpressionError("IN needs values in parentheses, as in (1, 2).", position)
            case _:
                keys = ("this", "expression", "low", "high")
                parts = [tree.args[key] for key in keys if tree and tree.args.get(key)]
                parts += tree.expressions if tree else []
        if not op:
            raise ExpressionError(INVALID, position)
        nodes: list[TreeNode] = []
        for part in parts:
            nodes.append(self.node(part, depth + 1, nodes[-1].position if nodes else position))
            if op in PREDICATES and OPERATORS.get(type(part)) in (*PREDICATES, "NOT"):
                problem = "Join two comparisons with AND or OR, or put one in parentheses."
                raise ExpressionError(problem, nodes[-1].position)
        first = nodes[0]
        if op == "NEG" and first.source[:1].isdigit():
            return replace(first, value=-first.value, source=f"-{first.source}")
        node = TreeNode(op, tuple(nodes), position=first.position)
        return TreeNode("NOT", (node,), position=node.position) if tree.args.get("negate") else node


def _word(token: Token) -> str:
    """The token in capitals, or nothing if it is in quotes."""
    quoted = token.token_type in (TokenType.STRING, TokenType.IDENTIFIER)
    return "" if quoted or not token.text.isascii() else token.text.upper()


def _is_name(token: Token) -> bool:
    """sqlglot also takes `$5`, or text in curly quotes, for a name."""
    plain = token.token_type == TokenType.VAR and token.text.isidentifier()
    return plain or token.token_type == TokenType.IDENTIFIER
