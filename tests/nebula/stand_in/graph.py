"""The graph service: sessions, statements, and a schema cache that is a heartbeat behind."""

import itertools
import json
import threading
from dataclasses import replace

from nebula3.graph.ttypes import AuthResponse

from tests.nebula.stand_in.rows import RowStatements
from tests.nebula.stand_in.storage import TYPES, Kind, Property, Space
from tests.nebula.stand_in.syntax import (
    EMPTY,
    EXECUTION,
    PERMISSION,
    SEMANTIC,
    SYNTAX,
    RefusedError,
    Tokens,
)

MAX_REQUEST_BYTES = 4 << 20
_ROLES = {"read space": 0, "write data": 1, "write schema": 2, "write space": 3}
_RANKS = {"GUEST": 0, "USER": 1, "DBA": 2}


def reply(rows=(), code=0, message=None):
    status = {"code": code, "message": message} if code else {"code": 0}
    result = {"errors": status} if code else {"data": [{"row": row} for row in rows], "errors": status}
    answer = {"errors": [status], "results": [result]}
    return json.dumps(answer, ensure_ascii=False, allow_nan=False, default=lambda v: v.text).encode("latin-1")


class MemoryGraph:
    """Time is counted in requests: the cache hears of a change `heartbeat` requests later."""

    def __init__(self):
        self.spaces, self.cached, self.passwords, self.sessions = {}, {}, {"root": "nebula"}, {}
        self.heartbeat, self.stale_for = 2, 0
        self.ids = itertools.count(1)
        self._lock = threading.Lock()

    def authenticate(self, user, password):
        if self.passwords.get(user.decode()) != password.decode():
            text = b"Invalid password" if user.decode() in self.passwords else b"User not exist"
            return AuthResponse(error_code=-1001, error_msg=text)
        self.sessions[session := next(self.ids)] = user.decode()
        return AuthResponse(error_code=0, session_id=session)

    def signout(self, session):
        self.sessions.pop(session, None)

    def executeJsonWithParameter(self, session, request, parameters):
        with self._lock:
            if session not in self.sessions:
                return reply(code=-1002, message=f"Get sessionId[{session}] failed: Session not existed!")
            if not self.stale_for:
                self.cached = {
                    name: replace(space, kinds={name: replace(kind) for name, kind in space.kinds.items()})
                    for name, space in self.spaces.items()
                }
            self.stale_for = max(self.stale_for - 1, 0)
            try:
                return reply(Request(self, self.sessions[session], request).run())
            except RefusedError as error:
                return reply(code=error.code, message=error.message)


class Request(RowStatements):
    """Each statement is parsed and checked into a step. No step runs unless all could be made."""

    def __init__(self, graph, user, request):
        if len(request) > MAX_REQUEST_BYTES:
            raise RefusedError(SYNTAX, f"Query is too large ({len(request)} > {MAX_REQUEST_BYTES}).")
        self.graph, self.user, self.tokens = graph, user, Tokens(request.decode("latin-1"))
        self._chosen, self._created = None, set()

    def run(self):
        steps = [self._statement()]
        while self.tokens.take(";") and self.tokens.next:
            steps.append(self._statement())
        if self.tokens.next:
            raise self.tokens.wrong()
        return [step() for step in steps][-1] or []

    @property
    def chosen(self):
        if self._chosen is None:
            raise RefusedError(SEMANTIC, "Space was not chosen.")
        return self._chosen

    @property
    def cached(self):
        return self.graph.cached[self.chosen]

    def allow(self, action):
        role = (
            self.graph.cached[self._chosen].roles.get(self.user)
            if self._chosen in self.graph.cached
            else None
        )
        if self.user != "root" and _RANKS.get(role, -1) < _ROLES[action]:
            raise RefusedError(PERMISSION, f"No permission to {action}.")

    def _statement(self):
        statements = {
            "USE": self._use,
            "CREATE SPACE": self._create_space,
            "DESCRIBE SPACE": self._describe_space,
            "SHOW SPACES": lambda: lambda: [[name] for name in sorted(self.graph.spaces)],
            "DROP SPACE": self._drop_space,
            "CREATE USER": self._create_user,
            "GRANT ROLE": self._grant,
            "SUBMIT JOB STATS": self._submit_stats,
            "SHOW JOBS": lambda: lambda: [[job, "STATS"] for job in self._space().jobs],
            "SHOW JOB": self._show_job,
            "SHOW STATS": lambda: lambda: self._space().stats,
            **self.row_statements(),
        }
        for phrase, statement in statements.items():
            if self.tokens.take(phrase):
                return statement()
        for word in ("TAG", "EDGE"):
            schema_statements = {
                f"CREATE {word} INDEX": self._create_index,
                f"CREATE {word}": self._create,
                f"ALTER {word}": self._alter,
                f"DROP {word}": self._drop,
                f"DESCRIBE {word}": self._describe,
                f"SHOW {word}S": lambda word: lambda: [[name] for name in sorted(self._kinds(word))],
                f"SHOW {word} INDEXES": self._show_indexes,
            }
            for phrase, statement in schema_statements.items():
                if self.tokens.take(phrase):
                    return statement(word)
        raise self.tokens.wrong()

    def _space(self, name=None):
        if (name or self.chosen) not in self.graph.spaces:
            raise RefusedError(EXECUTION, "SpaceNotFound: Space not existed!")
        return self.graph.spaces[name or self.chosen]

    def _kinds(self, word):
        return {name: kind for name, kind in self._space().kinds.items() if kind.word == word}

    def _kind(self, word, name):
        if name not in self._kinds(word):
            raise RefusedError(EXECUTION, f"{word.title()}NotFound: {word.title()} not existed!")
        return self._space().kinds[name]

    def _changing(self, action, change):
        self.allow(action)

        def step():
            change()
            self.graph.stale_for = self.graph.heartbeat

        return step

    def _use(self):
        name = self._chosen = self.tokens.name()
        if name not in self.graph.cached and name not in self._created:
            raise RefusedError(EXECUTION, f"SpaceNotFound: SpaceName `{name}`")
        self.allow("read space")
        return lambda: self._space(name) and None

    def _create_space(self):
        tolerant, name = self.tokens.take("IF NOT EXISTS"), self.tokens.name()
        options = dict(self.tokens.bracketed(self._option))
        self._created.add(name)

        def create():
            if name in self.graph.spaces and not tolerant:
                raise RefusedError(EXECUTION, "Existed!")
            if options.get("replica_factor", 1) > 1:
                raise RefusedError(EXECUTION, "Host not enough!")
            self.graph.spaces.setdefault(name, Space(options["vid_type"], options.get("partition_num", 100)))

        return self._changing("write space", create)

    def _option(self):
        name = self.tokens.name()
        self.tokens.expect("=")
        return name, self._type().upper() if name == "vid_type" else self.tokens.integer()

    def _describe_space(self):
        name = self.tokens.name()
        return lambda: [
            [1, name, self._space(name).partitions, 1, "utf8", "utf8_bin", self._space(name).vid_type]
        ]

    def _drop_space(self):
        self.tokens.expect("IF EXISTS")
        name = self.tokens.name()
        return self._changing("write space", lambda: self.graph.spaces.pop(name, None))

    def _create_user(self):
        name = self.tokens.name()
        self.tokens.expect("WITH PASSWORD")
        password = self.tokens.value()
        return lambda: self.graph.passwords.update({name: password})

    def _grant(self):
        role, _, space, _, user = (self.tokens.name() for _ in range(5))
        return lambda: self._space(space).roles.update({user: role})

    def _type(self):
        name = self.tokens.name().lower()
        if name == "fixed_string":
            return f"fixed_string({self.tokens.bracketed(self.tokens.integer)[0]})"
        if name != "int" and name not in TYPES:
            raise RefusedError(SYNTAX, f"syntax error near `{name}'")
        return "int64" if name == "int" else name

    def _property(self):
        name, declared = self.tokens.name(), Property(self._type())
        declared.nullable = self.tokens.take("NULL") or not self.tokens.take("NOT NULL")
        if self.tokens.take("DEFAULT"):
            declared.default = self.tokens.value()
        return name, declared

    def _properties(self):
        declared = {}
        for name, held in self.tokens.bracketed(self._property):
            if declared.setdefault(name, held) is not held:
                raise RefusedError(SEMANTIC, f"Duplicate column name `{name}'")
        return declared

    def _create(self, word):
        tolerant, name = self.tokens.take("IF NOT EXISTS"), self.tokens.name()
        kind = Kind(word, self._properties())

        def create():
            held = self._space().kinds.setdefault(name, kind)
            if held.word != word:
                raise RefusedError(EXECUTION, "Schema with same name exists")
            if held is not kind and not tolerant:
                raise RefusedError(EXECUTION, "Existed!")

        return self._changing("write schema", create)

    def _alter(self, word):
        name = self.tokens.name()
        self.tokens.expect("ADD")
        added = self._properties()

        def alter():
            kind = self._kind(word, name)
            if added.keys() & kind.properties.keys():
                raise RefusedError(EXECUTION, "Existed!")
            kind.properties = kind.properties | added

        return self._changing("write schema", alter)

    def _drop(self, word):
        name = self.tokens.name()
        return self._changing(
            "write schema", lambda: self._kind(word, name) and self._space().kinds.pop(name)
        )

    def _describe(self, word):
        name = self.tokens.name()
        return lambda: [
            [field, held.type, "YES" if held.nullable else "NO", held.default, EMPTY]
            for field, held in self._kind(word, name).properties.items()
        ]

    def _create_index(self, word):
        self.tokens.take("IF NOT EXISTS")
        index, _, name = (self.tokens.name() for _ in range(3))
        self.tokens.expect("( )")
        return self._changing("write schema", lambda: setattr(self._kind(word, name), "indexes", (index,)))

    def _show_indexes(self, word):
        return lambda: [
            [index, name, []] for name, kind in self._kinds(word).items() for index in kind.indexes
        ]

    def _submit_stats(self):
        self.allow("write data")

        def submit():
            space = self._space()
            space.stats[:] = [[kind.word.title(), name, len(kind.rows)] for name, kind in space.kinds.items()]
            space.jobs.append(next(self.graph.ids))
            return [space.jobs[-1:]]

        return submit

    def _show_job(self):
        job = self.tokens.integer()
        return lambda: [[job, "STATS", "FINISHED", EMPTY, EMPTY, "SUCCEEDED"]]
