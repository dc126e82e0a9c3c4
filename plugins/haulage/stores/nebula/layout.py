"""How a job's fields meet a tag or an edge type: the preflight, and creating what is missing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from haulage.data.schema import Column, Kind
from haulage.errors import JobError, suggestion
from haulage.stores.nebula.elements import Edges, Elements, Vertices
from haulage.stores.nebula.fields import RANK, Field, type_for
from haulage.stores.nebula.ngql import quoted_name
from haulage.stores.nebula.space import Space
from haulage.stores.protocol import Shape

_VID_TYPE = re.compile(r"int64|fixed_string\([1-9][0-9]{0,3}\)")
_LEAST_ID_BYTES, _MOST_ID_BYTES = 64, 256
_BUILT_IN = {"TAG": {"_vid", "_tag"}, "EDGE": {"_src", "_dst", "_rank", "_type"}}


@dataclass(frozen=True)
class Found:
    """What the server has. None for a space, or a tag or edge type, that it lacks."""

    vid_type: str | None
    properties: list[Field] | None


class Layout:
    """`peers` are the job's targets in this space, this one included: a new space must suit them all."""

    def __init__(self, shape: Shape, space: Space, name: str, peers: list["Layout"]) -> None:
        self.shape, self.space, self.name, self._peers = shape, space, name, peers
        self._kind = Vertices if shape.spec.tag else Edges
        self._title = f"the {self._kind.noun} `{name}` in `{space.name}`"
        self._subject = f"{self._kind.word} {quoted_name(name)}"
        self._given = [column for column in shape.fields if column.name not in shape.fields.key]

    @cached_property
    def found(self) -> Found:
        vid_type = self.space.vid_type()
        return Found(vid_type, self.space.properties(self._kind.word, self.name) if vid_type else None)

    @property
    def vid_type(self) -> str:
        return self.found.vid_type or _vid_type_for(self._peers)

    @property
    def elements(self) -> Elements:
        key = [
            Field(column.name, "int64" if column.name == RANK else self.vid_type, given=column)
            for column in self.shape.fields.key_columns
        ]
        return self._kind(self.space, self.name, key)

    @property
    def named(self) -> list[Field]:
        """The properties that the job writes."""
        held = {field.name: field for field in self.found.properties or ()}
        return [replace(held.get(c.name) or Field(c.name, type_for(c)), given=c) for c in self._given]

    @property
    def unnamed(self) -> list[Field]:
        """The properties that an INSERT would reset, unless it repeats their values."""
        return [field for field in self.found.properties or () if field.name not in self.shape.fields]

    @property
    def ids(self) -> list[Column]:
        return [column for column in self.shape.fields.key_columns if column.name != RANK]

    def check(self) -> list[str]:
        self._check_names()
        self._check_types()
        if self.found.properties is None:
            return self._notes()
        for field in self.unnamed:
            if not (field.nullable or field.has_default):
                raise JobError(
                    f"`{field.name}` of {self._title} is NOT NULL and has no default, and the job does not "
                    "yield it. Add it to `select`."
                )
        if (new := self._new_properties()) and not self.shape.spec.add_columns:
            hint = suggestion(new[0].name, [field.name for field in self.unnamed])
            raise JobError(
                f"There is no property {', '.join(f'`{field.name}`' for field in new)} in {self._title}."
                f"{hint} Change `select`, set `add_columns: true`, "
                f"or run: {self.space.use}{self._alteration(new)};"
            )
        if self.shape.mirror:
            self.need_index()
        return self._notes()

    def need_index(self) -> None:
        if not self.space.has_index(self._kind.word, self.name):
            raise JobError(
                f"Listing the rows of {self._title}, as a mirror must, takes an index. Run: "
                f"{self.space.use}{self._index_creation()}; and 20 seconds later: "
                f"REBUILD {self._kind.word} INDEX {self._index_name};"
            )

    def create_with_peers(self) -> None:
        """One request and one wait for all that the job lacks in this space."""
        lacking = [peer for peer in self._peers if peer.found.properties is None or peer._new_properties()]
        if not lacking:
            return
        for peer in lacking:
            if peer.found.properties is None:
                self.space.wait_until_forgotten(peer.elements.probe(()))
        namesakes: dict[str, list[Layout]] = {}
        for peer in lacking:
            namesakes.setdefault(peer.name, []).append(peer)
        changes = [change for group in namesakes.values() for change in group[0]._changes(group)]
        indexed = [peer for peer in lacking if peer.shape.mirror]
        new_space = "" if self.found.vid_type else self.space.creation(self.vid_type.upper()) + "; "
        try:
            if changes:
                self.space.client.run(new_space + self.space.use + "; ".join(changes))
        finally:
            for peer in self._peers:
                del peer.found
        for peer in lacking:
            # Someone else may have created it meanwhile, and otherwise.
            peer.check()
            self.space.once_usable(peer.elements.probe(peer.named))
        for peer in indexed:
            self.space.once_usable(f"{peer.elements.lookup} | LIMIT 1")

    def _changes(self, namesakes: Sequence["Layout"]) -> list[str]:
        new = [*{field.name: field for peer in namesakes for field in peer._new_properties()}.values()]
        if self.found.properties is not None:
            return [self._alteration(new)]
        creation = f"CREATE {self._kind.word} IF NOT EXISTS {quoted_name(self.name)} ({_declared(new)})"
        return [creation, self._index_creation()] if self.shape.mirror else [creation]

    def _new_properties(self) -> list[Field]:
        held = {field.name for field in self.found.properties or ()}
        return [field for field in self.named if field.name not in held]

    def _alteration(self, new: Sequence[Field]) -> str:
        return f"ALTER {self._subject} ADD ({_declared(new)})"

    @property
    def _index_name(self) -> str:
        return quoted_name(f"{self.name}_keys")

    def _index_creation(self) -> str:
        return (
            f"CREATE {self._kind.word} INDEX IF NOT EXISTS {self._index_name} ON {quoted_name(self.name)}()"
        )

    def _check_names(self) -> None:
        for field in (*self.named, *self.unnamed):
            quoted_name(field.name)
            if field.name in _BUILT_IN[self._kind.word]:
                raise JobError(
                    f"NebulaGraph keeps the name `{field.name}` for itself, so {self._title} cannot have "
                    "such a property. Give it another name."
                )
        other = Edges if self._kind is Vertices else Vertices
        taken = [peer.name for peer in self._peers if peer._kind is other]
        if self.found.vid_type and self.found.properties is None:
            taken += self.space.names(other.word)
        if self.name in taken:
            raise JobError(f"A tag and an edge type cannot both be called `{self.name}`. Rename one.")

    def _check_types(self) -> None:
        for column in self.ids:
            if column.kind in (Kind.STRUCT, Kind.LIST) or (self.vid_type == "int64" and _is_text(column)):
                raise JobError(
                    f"The vertex ids of `{self.space.name}` are {self.vid_type.upper()}, and the job's "
                    f"`{column.name}` is {column.kind}. Convert it in `select`, or load another space."
                )
        for field in (*self.elements.key, *self.named, *self.unnamed):
            if not field.suits:
                problem = (
                    f"cannot take the job's {field.given.kind}. Convert it in `select`, or leave it out."
                    if field.given
                    else "Haulage could not keep. Load a tag or an edge type of the job's own."
                )
                raise JobError(f"`{field.name}` of {self._title} is of type {field.type}, which {problem}")

    def _notes(self) -> list[str]:
        if self is not self._peers[0]:
            return []
        if not self.found.vid_type:
            return [
                f"The space is new: {self.space.creation(self.vid_type.upper())}. None of this can change "
                "later: see the target's `vid_type` and the connection's partition_num and replica_factor."
            ]
        if _asked_vid_types(self._peers) - {self.vid_type}:
            return [
                f"`vid_type` has no effect: `{self.space.name}` exists, with {self.vid_type.upper()} ids."
            ]
        return []


def _declared(properties: Sequence[Field]) -> str:
    return ", ".join(f"{quoted_name(field.name)} {field.type}" for field in properties)


def _is_text(column: Column) -> bool:
    return column.kind in (Kind.TEXT, Kind.BYTES) and not column.loose


def _asked_vid_types(layouts: Sequence[Layout]) -> set[str]:
    given = filter(None, (layout.shape.spec.vid_type for layout in layouts))
    asked = {re.sub(r"^int$", "int64", text.replace(" ", "").lower()) for text in given}
    if len(asked) > 1 or not all(map(_VID_TYPE.fullmatch, asked)):
        raise JobError("`vid_type` is INT64 or FIXED_STRING(bytes), and the same for all targets in a space.")
    return asked


def _vid_type_for(layouts: Sequence[Layout]) -> str:
    if asked := _asked_vid_types(layouts):
        return asked.pop()
    ids = [column for layout in layouts for column in layout.ids]
    if all(column.kind is Kind.INT for column in ids):
        return "int64"
    declared = max(column.max_bytes or 4 * (column.length or 0) for column in ids)
    return f"fixed_string({min(max(declared, _LEAST_ID_BYTES), _MOST_ID_BYTES)})"
