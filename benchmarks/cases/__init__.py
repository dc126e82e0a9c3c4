"""Each module here lists its benchmarks in `CASES`."""

import importlib
import pkgutil

from benchmarks.case import Case


def all_cases() -> dict[str, Case]:
    modules = [
        importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    ]
    return {case.name: case for module in modules for case in module.CASES}
