"""Tools for working on Haulage. Nothing here ships in the package."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEV = ROOT / ".dev"
