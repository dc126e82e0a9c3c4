"""Tokens and expressions. Text is Latin-1 here, so that a character is a byte."""

import operator
import re
import zlib
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone

SYNTAX, EXECUTION, PERMISSION, SEMANTIC = -1004, -1005, -1008, -1009
EMPTY = "__EMPTY__"
SERVER_ZONE = timezone(timedelta(hours=8))
"""Not UTC, so that a literal without an offset shows."""

_TOKEN = re.compile(
    r'"(?:[^"\\\n]|\\.)*"|`(?:[^`\\\n.]|\\.)*`|\d+(?:\.\d*)?(?:[eE][+-]?\d+)?|[A-Za-z]\w*|->|==|\$-|[^ \n]',
    re.DOTALL | re.ASCII,
)
_ESCAPE = re.compile(r"\\([uUxX][0-9a-fA-F]{4}|\d+|.)|\0[^\\]*", re.DOTALL | re.ASCII)
_RESERVED = {"order", "from", "where", "yield", "tag", "edge", "vertex", "properties"}
_OPERATORS = {
    "+": operator.add,
    "%": operator.mod,
    "==": operator.eq,
    "IN": lambda item, items: item in items,
}


class RefusedError(Exception):
    def __init__(self, code, message):
        kind = {SYNTAX: "SyntaxError: ", SEMANTIC: "SemanticError: ", PERMISSION: "PermissionError: "}
        self.code, self.message = code, kind.get(code, "") + message


@dataclass(frozen=True)
class Typed:
    """A value that JSON shows as text."""

    type: str
    text: str


def _unescaped(found):
    escape = found[1]
    if escape is None:
        return "\0" * len(found[0])
    if escape.isdigit():
        if not re.fullmatch("[0-3]?[0-7]{1,2}", escape):
            raise RefusedError(SYNTAX, f"syntax error near `\\{escape}'")
        return chr(int(escape, 8))
    if len(escape) == 5:
        return chr(int(escape[1:], 16)).encode(errors="surrogatepass").decode("latin-1")
    return {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}.get(escape, escape)


def _moment(type_name, text):
    try:
        if type_name == "date":
            day = date.fromisoformat(text)
            return Typed("date", f"{day.year}-{day:%m-%d}")
        if text.endswith("Z"):
            raise ValueError(text)
        if type_name == "time":
            given = datetime.combine(date(2000, 1, 1), time.fromisoformat(text))
        else:
            given = datetime.fromisoformat(text)
        utc = given.replace(tzinfo=given.tzinfo or SERVER_ZONE).astimezone(UTC)
    except (ValueError, OverflowError):
        raise RefusedError(EXECUTION, f'Wrong value type: {type_name}("{text}")') from None
    day = f"{utc.year}-{utc:%m-%d}T" if type_name == "datetime" else ""
    return Typed(type_name, f"{day}{utc:%H:%M:%S.%f}000Z")


def _to_string(value):
    if not isinstance(value, float):
        return None if value in (None, EMPTY) else str(value)
    text = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(repr(value))
    text = text or repr(value).replace("e+", "E").replace("e", "E")
    return text if "." in text else text + ".0"


_FUNCTIONS = {
    "date": lambda text: _moment("date", text),
    "time": lambda text: _moment("time", text),
    "datetime": lambda text: _moment("datetime", text),
    "duration": lambda parts: Typed(
        "duration", "P{months}MT{seconds}.{microseconds:0>6}000S".format(**parts)
    ),
    "ST_GeogFromText": lambda text: Typed("geography", text),
    "ST_ASText": lambda shape: shape.text if isinstance(shape, Typed) else None,
    "toInteger": int,
    "toFloat": float,
    "toString": _to_string,
    "abs": abs,
    "hash": lambda text: zlib.crc32(text.encode("latin-1")),
}


class Tokens:
    def __init__(self, text):
        self._tokens = ["", *reversed(_TOKEN.findall(text))]
        self.references = []
        """The (tag or edge type, property) pairs that the expressions so far have named."""

    @property
    def next(self):
        return self._tokens[-1]

    def wrong(self):
        return RefusedError(SYNTAX, f"syntax error near `{self.next[:20]}'")

    def pop(self):
        if not self.next:
            raise self.wrong()
        return self._tokens.pop()

    def take(self, phrase):
        """Consumes these tokens, which are separated by spaces, if they are next."""
        words = phrase.split()
        if self._tokens[: -len(words) - 1 : -1] != words:
            return False
        del self._tokens[-len(words) :]
        return True

    def expect(self, phrase):
        if not self.take(phrase):
            raise self.wrong()

    def name(self):
        if not re.fullmatch(r"`.+`|[A-Za-z]\w*", self.next, re.DOTALL | re.ASCII):
            raise self.wrong()
        if self.next.lower() in _RESERVED:
            raise self.wrong()
        token = self.pop()
        return _ESCAPE.sub(_unescaped, token[1:-1]) if token[0] == "`" else token

    def listed(self, item):
        items = [item()]
        while self.take(","):
            items.append(item())
        return items

    def bracketed(self, item):
        self.expect("(")
        items = [] if self.next == ")" else self.listed(item)
        self.expect(")")
        return items

    def integer(self):
        sign = -1 if self.take("-") else 1
        if not self.next.isdigit() or int(self.next) >= 2**63:
            raise self.wrong()
        return sign * int(self.pop())

    def vid(self):
        if self.next[:1] == '"':
            return self.value().rstrip("\0")
        return self.value() if self.next == "toInteger" else self.integer()

    def value(self):
        return self._term()({})

    def expression(self):
        """A function of a row, which maps calls such as `id(vertex)`, and references, to values."""
        left = self._term()
        while self.next in _OPERATORS:
            left = _applied(_OPERATORS[self.pop()], left, self._term())
        return left

    def _term(self):
        if self.take("$- ."):
            return operator.itemgetter(self.name())
        if self.take("{"):
            entries = dict(self.listed(self._entry))
            self.expect("}")
            return lambda row: entries
        if self.next in ("NULL", "true", "false") or self.next[:1] in '"-0123456789':
            constant = self._constant()
            return lambda row: constant
        name = self.name()
        if self.take("."):
            self.references.append(reference := (name, self.name()))
            return lambda row: row.get(reference, EMPTY)
        if name in _FUNCTIONS:
            return _applied(_FUNCTIONS[name], *self.bracketed(self.expression))
        if self.take("( vertex )") if name in ("id", "labels") else self.take("( edge )"):
            return operator.itemgetter(name)
        raise self.wrong()

    def _entry(self):
        name = self.name()
        self.expect(":")
        return name, self.value()

    def _constant(self):
        if len(self.next) > 1 and self.next[0] == '"':
            return _ESCAPE.sub(_unescaped, self.pop()[1:-1])
        if self.next.isalpha():
            return {"NULL": None, "true": True, "false": False}[self.pop()]
        sign = -1 if self.take("-") else 1
        if not self.next[:1].isdigit() or re.fullmatch(r"0\d+", self.next):
            raise self.wrong()
        if not self.next.isdigit():
            return sign * float(self.pop())
        if not -(2**63) <= sign * int(self.next) < 2**63:
            raise RefusedError(SYNTAX, f"Out of range: near `{self.next}'")
        return sign * int(self.pop())


def _applied(function, *arguments):
    return lambda row: function(*(argument(row) for argument in arguments))
