"""The report as one page that needs nothing else: for Airflow's tab, and for `--html`."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from haulage.engine.verdict import Report
from haulage.report import wording
from haulage.report.view import RunView

_FOLDER = Path(__file__).with_name("page")
_STYLE = (_FOLDER / "report.css").read_text()
_SCRIPT = (_FOLDER / "live.js").read_text()
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
# The page runs with its reader's rights in Airflow, so even a slip in escaping must not run a script.
_POLICY = (
    f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{_SCRIPT_HASH}'; connect-src 'self'"
)

_templates = Environment(
    loader=FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def report_html(report: Report) -> str:
    return page_html([RunView.of(report)])


def page_html(views: Sequence[RunView], *, live: bool = False, retry_url: str | None = None) -> str:
    """A live page reloads its own content. `retry_url` is where its button posts."""
    return _templates.get_template("report.html").render(
        views=views,
        retry_url=retry_url,
        policy=_POLICY,
        style=Markup(_STYLE),
        script=Markup(_SCRIPT) if live else None,
        wording=wording,
    )
