"""A round: the job and the point that a seed picks for a kind of fault, played to the end."""

from dataclasses import dataclass
from random import Random

from devtools.faults.command import BrokenPromiseError
from devtools.faults.kinds import KINDS
from devtools.faults.places import Servers
from devtools.faults.trial import SETTINGS, Setting, Trial


@dataclass(frozen=True)
class Result:
    where: str
    landed: bool
    complaint: str = ""


def play(servers: Servers, kind: str, seed: int, setting: Setting | None = None) -> Result:
    rng = Random(f"{kind} {seed}")
    setting = setting or rng.choice(list(filter(KINDS[kind].suits, SETTINGS)))
    with Trial(servers, setting, rng) as trial:
        try:
            landed, complaint = KINDS[kind].play(trial), ""
            trial.check_tidy("tmp", "work")
        except BrokenPromiseError as error:
            landed, complaint = True, str(error)
        return Result(f"{setting}; {trial.runs[0].gate or 'at a locked row'}", landed, complaint)
