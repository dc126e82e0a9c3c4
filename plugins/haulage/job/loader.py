"""Finds and reads job files. Every error names the file, the line and the fix."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from haulage.errors import JobError, suggestion
from haulage.job.model import Job, JobFile, LookupSpec, Override, SourceSpec, Spec, TargetSpec, Throttle

Place = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_SECTIONS: dict[str | int, type[Spec]] = {
    "source": SourceSpec,
    "target": TargetSpec,
    "targets": TargetSpec,
    "lookups": LookupSpec,
    "throttle": Throttle,
    "overrides": Override,
}


def jobs_folder(default: Path = Path("include/jobs")) -> Path:
    return Path(os.environ.get("HAULAGE_JOBS_DIR") or default)


def job_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix in (".yaml", ".yml"))


def find_job(name_or_path: str) -> Path:
    if Path(name_or_path).is_file():
        return Path(name_or_path)
    known = {path.stem: path for path in job_files(jobs_folder())}
    if name_or_path not in known:
        raise JobError(
            f"There is no job `{name_or_path}` in {jobs_folder()}.{suggestion(name_or_path, list(known))} "
            "Give a job's name or its file's path, or set HAULAGE_JOBS_DIR."
        )
    return known[name_or_path]


def load_job(path: Path) -> Job:
    lines: dict[Place, int] = {}
    try:
        content = path.read_bytes()
        _note_lines(yaml.compose(content, yaml.CSafeLoader), (), lines, path)
        settings = yaml.load(content, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise JobError(
            f"{path}, line {line}: this is not valid YAML: {error.problem}. "
            "Indent with spaces, and quote a value that starts with * or @, or holds a colon."
        ) from None
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise JobError(f"{path} cannot be read as YAML in UTF-8: {error}") from None
    return parse_job(settings, path.stem, path.resolve().parent, str(path), lines)


def parse_job(
    settings: object, name: str, folder: Path = Path(), origin: str = "", lines: Mapping[Place, int] = {}
) -> Job:
    """A job from the mapping that a job file holds."""

    def located(place: Place, problem: str) -> str:
        known = next((place[:end] for end in range(len(place), 0, -1) if place[:end] in lines), ())
        line = f", line {lines.get(known, 1)}" if lines else ""
        return f"{origin or name}{line}: {problem}"

    def expanded(value: Any, place: Place) -> Any:
        if isinstance(value, Mapping):
            return {str(key): expanded(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [expanded(item, (*place, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        for found in _VARIABLE.finditer(value):
            if found[1] not in os.environ and found[2] is None:
                problem = f"the environment variable {found[1]} is not set. Set it, or give a default"
                raise JobError(located(place, f"{problem}: ${{{found[1]}:-default}}"))
        return _VARIABLE.sub(lambda found: os.environ.get(found[1]) or found[2] or "", value)

    if not isinstance(settings, Mapping):
        raise JobError(located((), "a job is a mapping with at least `source` and `target`"))
    try:
        keys = JobFile.model_validate(expanded(settings, ()))
        return Job(**{key: getattr(keys, key) for key in keys.model_fields_set}, name=name, folder=folder)
    except ValidationError as error:
        problems = (located(detail["loc"], _explained(detail)) for detail in error.errors())
        raise JobError("\n".join(problems)) from None


def _note_lines(node: yaml.Node | None, place: Place, lines: dict[Place, int], path: Path) -> None:
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            lines[*place, index] = item.start_mark.line + 1
            _note_lines(item, (*place, index), lines, path)
    elif isinstance(node, yaml.MappingNode):
        for key, item in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            # YAML would silently keep the last one.
            if (*place, name) in lines:
                raise JobError(f"{path}, line {line}: `{name}` is given twice. Remove one of them.")
            lines[*place, name] = line
            _note_lines(item, (*place, name), lines, path)


def _explained(detail: ErrorDetails) -> str:
    place = detail["loc"]
    dotted = ".".join(map(str, place))
    if detail["type"] == "extra_forbidden":
        valid = list((_SECTIONS[place[0]] if len(place) > 1 else JobFile).model_fields)
        hint = suggestion(str(place[-1]), valid) or f" The keys are: {', '.join(valid)}."
        return f"unknown key `{dotted}`.{hint}"
    if detail["type"] == "missing":
        return f"`{dotted}` is missing."
    problem = detail["msg"].removeprefix("Value error, ")
    return f"{dotted}: {problem}." if place else f"{problem}."
