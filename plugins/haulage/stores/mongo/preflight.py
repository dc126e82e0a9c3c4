"""What a job must get right before it writes to a collection, and advice on what would slow it down."""

import json
from collections.abc import Iterator

from haulage.data.schema import Kind, Schema
from haulage.errors import JobError
from haulage.stores.mongo.catalog import Description
from haulage.stores.mongo.commands import Collection
from haulage.stores.mongo.key import ID, DocumentKey
from haulage.stores.protocol import Shape

# MongoDB sorts bytes by length first, and a duration is text there.
_UNORDERED = (Kind.BYTES, Kind.TIME)


def check_fields(shape: Shape, schema: Schema, key: DocumentKey) -> None:
    label = shape.spec.label
    fields = [*key.fields, *(column for column in schema if column.name not in schema.key)]
    for name in [column.name for column in fields] + [child.name for f in key.fields for child in f.children]:
        if not name or name.startswith("$") or "." in name or "\0" in name:
            raise JobError(
                f"{label}: MongoDB would read the field name `{name}` as a path or an operator. "
                f'Rename it in `select`: "{name}" AS another_name.'
            )
    for name in shape.spec.fields_with("min", "max"):
        if (kind := schema[name].kind) in _UNORDERED:
            raise JobError(
                f"{label}: MongoDB does not order {kind} by value, so `{name}` cannot merge by "
                f"{shape.rule(name)}. Select it as a number, a date or text."
            )


def check_collection(shape: Shape, key: DocumentKey, collection: Collection, found: Description) -> None:
    label = shape.spec.label
    if found.kind != "collection":
        raise JobError(f"{label} is a {found.kind}. Name an ordinary collection.")
    if found.options.get("capped"):
        raise JobError(
            f"{label} is capped, so that new documents push out old ones. Name an ordinary collection."
        )
    yielded = {*key.names, *(name for name in shape.fields.names if name not in shape.fields.key)}
    for name in found.sharding.fields:
        if name not in yielded:
            raise JobError(
                f"{label} is sharded on `{name}`, which the job does not yield. Add it to `select`."
            )
        if shape.rule(name) not in ("replace", "keep"):
            raise JobError(f"{label} is sharded on `{name}`, which cannot merge by {shape.rule(name)}.")
    if found.unique_index(key.names) is None:
        index = json.dumps(dict.fromkeys(key.names, 1), ensure_ascii=False)
        raise JobError(
            f"{label} has no unique index on its key ({', '.join(key.names)}). Add one: "
            f"{_in_shell(collection)}.createIndex({index}, {{unique: true}})"
        )


def advice(shape: Shape, key: DocumentKey, found: Description) -> Iterator[str]:
    label = shape.spec.label
    if found.sharding.unknown:
        yield f"{label}: updates go to every shard, since this user cannot read shard keys in `config`."
    if key.names == [ID] and set(found.sharding.fields) - {ID}:
        yield f"{label} is not sharded on `_id`, so each batch is looked up on every shard."
    if "clusteredIndex" in found.options:
        yield f"{label} is clustered, so looking up scattered keys scans the documents between them."
    for index in found.indexes:
        if "expireAfterSeconds" in index:
            yield f"{label} has the TTL index {index['name']}: what it removes will be written again."
    parent = shape.spec.children_of
    if parent and not key.moved and not any(next(iter(index["key"])) in parent for index in found.indexes):
        yield f"{label} has no index that starts with `{parent[0]}`, so `children_of` scans it each batch."


def presplit_advice(shape: Shape, key: DocumentKey, collection: Collection, found: Description) -> str:
    """For an empty collection that is sharded by range and has one chunk."""
    first, *others = found.sharding.key
    is_text = any(
        column.name == first and column.kind is Kind.TEXT for column in (*key.fields, *shape.fields)
    )
    namespace, parts = json.dumps(collection.full_name), len(found.sharding.idle_shards) + 1
    splits, moves = [], []
    for number, shard in enumerate(found.sharding.idle_shards, 1):
        value = f'"{0x10000 * number // parts:04x}"' if is_text else f"<{number}/{parts} of the way>"
        point = ", ".join([f'"{first}": {value}', *(f'"{other}": MinKey()' for other in others)])
        splits.append(f"sh.splitAt({namespace}, {{{point}}})")
        moves.append(f'sh.moveChunk({namespace}, {{{point}}}, "{shard}")')
    points = (
        "These points suit hexadecimal hashes" if is_text else "Fill in values that divide your rows evenly"
    )
    return (
        f"{shape.spec.label} is empty and has one chunk, so one shard would take every write. "
        f"Split it first. {points}:\n" + "\n".join(splits + moves)
    )


def _in_shell(collection: Collection) -> str:
    database, name = (
        json.dumps(text, ensure_ascii=False) for text in (collection.database.name, collection.name)
    )
    return f"db.getSiblingDB({database}).getCollection({name})"
