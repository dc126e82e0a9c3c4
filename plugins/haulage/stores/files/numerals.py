"""Numbers as people write them: 1.234,50 or (1,234.50)."""

from dataclasses import dataclass

import polars as pl

from haulage.data.checked import Checked
from haulage.data.schema import Column, Kind
from haulage.errors import JobError

_PLAIN = r"^-?[0-9]+(\.[0-9]+)?$"
_GAP = "[ \u00a0\u202f'’]"
_CUT_SHORT = r"^\s*-?[0-9](\.[0-9]{1,5})?[eE]\+?(1[1-9]|2[0-9])\s*$"
_CELLS_A_PROOF = 4
"""How many doubtful cells one clear cell vouches for, so that a slip cannot change a whole column."""


def _spelling(mark: str) -> str:
    other = "[.]" if mark == "," else ","
    # India groups by twos above the thousands.
    grouped = f"[1-9][0-9]{{0,2}}({other}[0-9]{{2,3}})*{other}[0-9]{{3}}|[1-9][0-9]{{0,2}}({_GAP}[0-9]{{3}})+"
    return f"^[-+]?(({grouped}|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?$"


@dataclass
class Numerals:
    """The numbers of one file. Their decimal mark is the job's, or the one that they prove to have."""

    file: str
    mark: str | None
    possible: str
    """The marks that the file may prove to have. If the first is the point, 1.234 needs no proof."""
    assumed: bool = False
    """Whether some number was read with a point before any proof."""

    def plain(self, cells: dict[str, pl.Series], wanted: dict[str, Column]) -> dict[str, Checked]:
        odd = {name: values for name, values in cells.items() if not values.str.contains(_PLAIN).all()}
        signed = cells | {name: _signed(values) for name, values in odd.items()}
        if self.mark is None:
            self._settle(signed, wanted)
        return {
            name: self._respelt(signed[name], wanted[name])
            if name in odd or self.mark == ","
            else Checked(values)
            for name, values in cells.items()
        }

    def _respelt(self, values: pl.Series, to: Column) -> Checked:
        mark = self.mark or "."
        # Words are left to the conversion, which knows true and false.
        fits = values.str.contains(_spelling(mark)) | ~values.str.contains("[0-9]")
        digits = values.str.replace_all(f"{_GAP}|[{'.' if mark == ',' else ','}]", "")
        done = Checked(digits.str.replace(",", ".", literal=True))
        done = done.unless(~fits, f'is not a number with "{mark}" as its `decimal` mark')
        if to.kind is Kind.INT:
            reason = "is a long number that a spreadsheet has cut short, as in 1.23457E+18; export it as text"
            done = done.unless(done.values.str.contains(_CUT_SHORT), reason)
        return done

    def _settle(self, cells: dict[str, pl.Series], wanted: dict[str, Column]) -> None:
        proofs, unproven, doubt = {".": 0, ",": 0}, 0, None
        for name, values in cells.items():
            marked = values.filter(values.str.contains("[.,]"))
            point, comma = (marked.str.contains(_spelling(mark)) for mark in ".,")
            proofs["."] += int((point & ~comma).sum())
            proofs[","] += int((comma & ~point).sum())
            either = marked.filter(point & comma)
            unproven += len(either)
            if self.possible[0] == ".":
                thousands = r",|\.000$" if wanted[name].kind is Kind.INT else ","
                either = either.filter(either.str.contains(thousands))
            doubt = doubt or (f"`{name}` holds {either[0]}" if len(either) else None)
        likely = max(proofs, key=proofs.__getitem__)
        proven = proofs[likely] * _CELLS_A_PROOF >= max(unproven, 1)
        if likely == "," and (not proven or "," not in self.possible or self.assumed):
            raise JobError(f'{self.file} has numbers with a decimal comma. Set `decimal` to "," or ".".')
        if doubt and not proven:
            raise JobError(
                f"In {self.file}, {doubt}, whose mark may stand before decimals or between thousands. "
                'Set `decimal` to "." or ",".'
            )
        self.assumed |= unproven > 0
        if proven and "," in self.possible:
            self.mark = likely


def _signed(values: pl.Series) -> pl.Series:
    """With the sign in front, wherever accountants and word processors put it."""
    values = values.str.strip_chars().str.replace("−", "-", literal=True)
    return values.str.replace(r"^\(([0-9.,].*)\)$|^([0-9.,].*)-$", "-${1}${2}")
