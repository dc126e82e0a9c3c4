"""Redis Streams. Entries are read by id, and the consumer group serves only to keep the position."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from operator import itemgetter
from typing import Any

import polars as pl
import pyarrow as pa
import redis
from redis.backoff import NoBackoff
from redis.exceptions import AskError, ClusterError, NoPermissionError, RedisClusterException, TryAgainError
from redis.retry import Retry

from haulage.data.keys import Key, Span
from haulage.data.schema import Column, Kind
from haulage.errors import JobError, TransientError
from haulage.job import SourceSpec
from haulage.stores.protocol import Source, Store
from haulage.stores.queues.messages import Cells, as_text, field_cells, fields_as_text, json_cells
from haulage.stores.queues.paging import FIRST_PAGE, collector_paused, next_page
from haulage.stores.queues.source import MessageQueue

_ID, _FIELDS = "source_id", "fields"
_START = "0-0"
_TLS_KEYS = ("ssl", "ssl_cert_reqs", "ssl_ca_certs", "ssl_keyfile", "ssl_certfile", "ssl_check_hostname")
_RESHARDING = (AskError, ClusterError, RedisClusterException, TryAgainError)
_PASSING = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, *_RESHARDING)

# One step, so that of two runs that end together the older cannot move the group back.
_MOVE_GROUP = """
local function padded(id)
  local time, number = string.match(id, '(%d+)-(%d+)')
  return string.rep('0', 20 - #time) .. time .. string.rep('0', 20 - #number) .. number
end
if redis.call('EXISTS', KEYS[1]) == 0 then return end
for _, reply in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do
  local group = {}
  for at = 1, #reply, 2 do group[reply[at]] = reply[at + 1] end
  if group['name'] == ARGV[1] then
    if padded(group['last-delivered-id']) > padded(ARGV[2]) then return end
    return redis.call('XGROUP', 'SETID', KEYS[1], ARGV[1], ARGV[2], 'ENTRIESREAD', ARGV[3])
  end
end
return redis.call('XGROUP', 'CREATE', KEYS[1], ARGV[1], ARGV[2], 'ENTRIESREAD', ARGV[3])
"""


class RedisStore(Store):
    def source(self, spec: SourceSpec) -> Source:
        if not spec.stream:
            raise JobError(
                f"`{self.connection.id}` is a Redis connection: give the source `stream` and `group`."
            )
        return Stream(self, spec)

    def close(self) -> None:
        if client := vars(self).pop("_client", None):
            client.close()

    @contextmanager
    def client(self, key: str) -> Iterator[Any]:
        """The server that holds this key."""
        name = self.connection.id
        try:
            client = self._client
            if isinstance(client, redis.RedisCluster):
                client = client.get_node_from_key(key).redis_connection  # type: ignore[no-untyped-call]
            # The client would build a dict for each entry, which is slow and hides a repeated field.
            client.set_response_callback("XRANGE", lambda entries, **_: entries)
            yield client
        except NoPermissionError as error:
            raise JobError(f"Redis refused `{name}`: {error}. Allow that in the user's ACL.") from None
        except redis.AuthenticationError as error:
            raise JobError(f"Redis refused `{name}`: {error} Check its login and password.") from None
        except _PASSING as error:
            self.close()
            raise TransientError(f"Redis cannot be reached through `{name}`: {error}") from None
        except redis.RedisError as error:
            raise JobError(f"Redis refused a command of `{name}`: {error}. Check `stream`.") from None

    @cached_property
    def _client(self) -> Any:
        given, extra = self.connection, self.connection.extra
        settings = {
            "host": given.host or "localhost",
            "port": given.port or 6379,
            "username": given.login or None,
            "password": None if str(given.password).lower() in ("none", "false", "") else given.password,
            "socket_connect_timeout": 10,
            "socket_timeout": 60,
            "retry": Retry(NoBackoff(), 0),
            **{key: extra[key] for key in _TLS_KEYS if key in extra},
        }
        if extra.get("cluster"):
            return redis.RedisCluster(**settings)
        return redis.Redis(db=extra.get("db") or 0, **settings)


class Stream(MessageQueue):
    """A position is an entry's id, and how many entries had been added up to it."""

    place = (Column(_ID, Kind.TEXT),)
    key = (_ID,)
    divisible = True

    def __init__(self, store: RedisStore, spec: SourceSpec) -> None:
        super().__init__(spec)
        self._store = store

    def notes(self) -> list[str]:
        return super().notes() if self._state()[0] else [f"There is no stream {self.name} yet."]

    def unread(self) -> list[Span]:
        stream, group = self._state()
        if not stream:
            return [Span(after=(_START, "0"), upto=(_START, "0"), part=self.name)]
        if group.get("pending"):
            raise JobError(
                f"Another consumer holds {group['pending']:,} unacknowledged entries of the group "
                f"{self.group}. Let it finish, or give this job a `group` of its own."
            )
        position, taken = _position(group), group.get("entries-read")
        added, removed = stream["entries-added"], stream["entries-added"] - stream["length"]
        oldest = stream["recorded-first-entry-id"].decode()
        overtaken = not stream["length"] or _order(oldest) > _order(position)
        if overtaken and taken is not None and removed > taken:
            raise JobError(
                f"Retention removed {removed - taken:,} entries of {self.name} that the group {self.group} "
                "never read. Send them again if you can, and trim less. To go on from the oldest that is "
                f"left: XGROUP SETID {self.name} {self.group} 0"
            )
        taken = removed if taken is None else taken
        end = (stream["last-generated-id"].decode(), str(added))
        return [Span(after=(position, str(taken)), upto=end, part=self.name, rows=added - taken)]

    def fetch(self, span: Span, rows: int, most: int) -> Iterator[tuple[pl.DataFrame, Key]]:
        assert span.after and span.upto
        (position, taken), end, count = span.after, span.upto[0], FIRST_PAGE
        while most and _order(position) < _order(end):
            count = min(count, rows, most)
            with self._store.client(self.name) as client, collector_paused():
                entries = _frame(client.xrange(self.name, f"({position}", end, count))
            most -= entries.height
            position = entries[-1, _ID] if entries.height == count else end
            taken = span.upto[1] if position == end else str(int(taken) + entries.height)
            yield entries, (position, taken)
            count = next_page(entries, count)

    def cells(self, messages: pl.DataFrame) -> Cells:
        fields, lone = messages[_FIELDS], self._holds_json(messages)
        if not lone.any():
            return field_cells(fields, (~lone).arg_true())
        objects = json_cells(fields.filter(lone).list.last(), lone.arg_true())
        return field_cells(fields.filter(~lone), (~lone).arg_true()).plus(objects)

    def places(self, messages: pl.DataFrame, span: Span) -> pl.DataFrame:
        fields, lone = messages[_FIELDS], self._holds_json(messages)
        texts = as_text(fields.list.last())
        texts = texts if lone.all() else texts.zip_with(lone, fields_as_text(fields))
        return messages.select(_ID, texts.alias(self.MESSAGE))

    def _holds_json(self, messages: pl.DataFrame) -> pl.Series:
        """A lone field holds a JSON object, unless the job names it as a column."""
        fields, named = messages[_FIELDS].list, pl.Series(self.named, dtype=pl.String).cast(pl.Binary)
        return (fields.len() == 2) & ~fields.first().is_in(named.implode())

    def is_past(self, spans: Sequence[Span]) -> bool:
        _, group = self._state()
        return _order(_position(group)) > _order(self._end(spans)[0])

    def commit(self, spans: Sequence[Span]) -> None:
        with self._store.client(self.name) as client:
            client.eval(_MOVE_GROUP, 1, self.name, self.group, *self._end(spans))

    def backlog(self) -> int:
        stream, group = self._state()
        if not stream:
            return 0
        return int(min(stream["length"], stream["entries-added"] - (group.get("entries-read") or 0)))

    def _end(self, spans: Sequence[Span]) -> Key:
        return max((span.upto for span in spans if span.upto), key=lambda upto: _order(upto[0]))

    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """What Redis says of the stream and of our group. Either is empty if it does not exist."""
        with self._store.client(self.name) as client:
            if not client.exists(self.name):
                return {}, {}
            stream, groups = client.xinfo_stream(self.name), client.xinfo_groups(self.name)
        if "entries-added" not in stream:
            raise JobError(
                "A stream needs Redis 7 or later, which can tell whether entries were lost unread."
            )
        return stream, next((group for group in groups if group["name"] == self.group.encode()), {})


def _frame(entries: list[tuple[bytes, list[bytes]]]) -> pl.DataFrame:
    ids = pa.array(list(map(itemgetter(0), entries)), pa.string())
    fields = pa.array(list(map(itemgetter(1), entries)), pa.large_list(pa.large_binary()))
    return pl.DataFrame({_ID: pl.Series(ids), _FIELDS: pl.Series(fields)})


def _position(group: dict[str, Any]) -> str:
    return group["last-delivered-id"].decode() if group else _START


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))
