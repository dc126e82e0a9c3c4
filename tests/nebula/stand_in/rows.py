"""The statements about rows. They see the schema as the graph service has cached it."""

from tests.nebula.stand_in.syntax import EXECUTION, SEMANTIC, RefusedError


class RowStatements:
    """Part of a Request, which has `tokens`, `cached` and `allow`."""

    def row_statements(self):
        return {
            "INSERT VERTEX": lambda: self._insert("TAG"),
            "INSERT EDGE": lambda: self._insert("EDGE"),
            "DELETE TAG": lambda: self._delete("TAG"),
            "DELETE EDGE": lambda: self._delete("EDGE"),
            "FETCH PROP ON *": self._fetch_any,
            "FETCH PROP ON": self._fetch,
            "LOOKUP ON": self._lookup,
            "GO FROM": self._go,
        }

    def _known(self, name, word="TAG"):
        if name not in self.cached.kinds:
            raise RefusedError(EXECUTION, f"{word.title()}NotFound: {word.title()}Name `{name}`")
        return self.cached.kinds[name]

    def _key(self):
        vid = self.tokens.vid()
        if not self.tokens.take("->"):
            return (vid,)
        return vid, self.tokens.vid(), self.tokens.integer() if self.tokens.take("@") else 0

    def _check_ids(self, keys, reading=False):
        for vid in (vid for key in keys for vid in key[:2] if not self.cached.takes(vid)):
            if reading:
                raise RefusedError(SEMANTIC, f"Vid should be a {self.cached.vid_type}")
            raise RefusedError(EXECUTION, f"Wrong vertex id type: {vid!r}".replace("'", '"'))

    def _entry(self):
        key = self._key()
        self.tokens.expect(":")
        return key, self.tokens.bracketed(self.tokens.value)

    def _insert(self, word):
        overwrite, name = not self.tokens.take("IF NOT EXISTS"), self.tokens.name()
        names = self.tokens.bracketed(self.tokens.name)
        self.tokens.expect("VALUES")
        entries = self.tokens.listed(self._entry)
        self.allow("write data")
        if word == "TAG" and name not in self.cached.kinds:
            raise RefusedError(SEMANTIC, f"No schema found for `{name}'")
        space, kind = self.cached, self._known(name, word)
        for unknown in set(names) - kind.properties.keys():
            raise RefusedError(SEMANTIC, f"Unknown column `{unknown}' in schema")
        if any(len(values) != len(names) for _, values in entries):
            raise RefusedError(SEMANTIC, "Column count doesn't match value count.")
        self._check_ids(key for key, _ in entries)
        return lambda: space.insert(kind, names, entries, overwrite)

    def _delete(self, word):
        kind = self._known(self.tokens.name(), word)
        if word == "TAG":
            self.tokens.expect("FROM")
        keys = self.tokens.listed(self._key)
        self.allow("write data")
        self._check_ids(keys)

        def delete():
            for key in keys:
                kind.rows.pop(key, None)
                kind.far_ends.pop(key, None)

        return delete

    def _fetch(self):
        name, keys = self.tokens.name(), self.tokens.listed(self._key)
        space, kind = self.cached, self._known(name, "TAG" if len(keys[0]) == 1 else "EDGE")
        self._check_ids(keys, reading=True)

        def rows():
            space.need_leaders()
            for key in keys:
                space.check_length(*key)
                if key in kind.rows:
                    yield _row(name, kind, key, kind.rows[key])
                elif kind.word == "TAG" and _is_vertex(space, key):
                    yield {"id": key[0], "labels": []}

        return self._yielded(rows)

    def _fetch_any(self):
        space, keys = self.cached, self.tokens.listed(self._key)
        return self._yielded(lambda: [{"id": key[0]} for key in keys if _is_vertex(space, key)])

    def _lookup(self):
        kind = self._known(name := self.tokens.name())
        if not kind.indexes:
            raise RefusedError(EXECUTION, "There is no index to use at runtime")
        return self._yielded(lambda: [_row(name, kind, key, held) for key, held in kind.rows.items()])

    def _go(self):
        starts = set(self.tokens.listed(self.tokens.vid))
        self.tokens.expect("OVER")
        kind = self._known(name := self.tokens.name(), "EDGE")
        end, edges = (1, kind.far_ends) if self.tokens.take("REVERSELY") else (0, kind.rows)
        return self._yielded(
            lambda: [_row(name, kind, k, held) for k, held in edges.items() if k[end] in starts]
        )

    def _column(self):
        expression = self.tokens.expression()
        return expression, self.tokens.name() if self.tokens.take("AS") else None

    def _yielded(self, source):
        if not self.tokens.next:
            raise RefusedError(SEMANTIC, "Missing yield clause.")
        self.tokens.expect("YIELD")
        columns = self.tokens.listed(self._column)
        wanted = self.tokens.expression() if self.tokens.take("WHERE") else lambda row: True
        for name, field in self.tokens.references:
            if field not in self._known(name).properties:
                raise RefusedError(SEMANTIC, f"`{name}.{field}', not found the property `{field}'.")

        def rows():
            # Backwards, since the server promises no order.
            return [[value(row) for value, _ in columns] for row in source() if wanted(row)][::-1]

        if self.tokens.take("| YIELD count ( * ) AS n"):
            return lambda: [[len(rows())]]
        if self.tokens.take("| LIMIT 1"):
            return lambda: rows()[:1]
        if self.tokens.take("|"):
            names = [name for _, name in columns]
            return self._yielded(lambda: [dict(zip(names, row, strict=True)) for row in rows()])
        return rows


def _is_vertex(space, key):
    return any(key in kind.rows for kind in space.kinds.values())


def _row(name, kind, key, held):
    if kind.word == "TAG":
        identity = {"id": key[0], "labels": [name]}
    else:
        identity = dict(zip(("src", "dst", "rank"), key, strict=True))
    return identity | {(name, f): held[f] if f in held else p.unset() for f, p in kind.properties.items()}
