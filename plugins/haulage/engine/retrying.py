"""Trying again after a transient error, and reading the next page while this one is written."""

import logging
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic
from typing import TypeVar

import tenacity

from haulage.data.keys import Span
from haulage.errors import TransientError
from haulage.stores.protocol import Page

T = TypeVar("T")
log = logging.getLogger(__name__)

TRIES = 16
"""With the waits below, about a minute and a half."""
_SLOW_TRIES_SECONDS = 240
_BRIEF_TRIES, _BRIEF_SECONDS = 3, 8


def retried(work: Callable[[], T]) -> T:
    slow = tenacity.stop_after_attempt(2) & tenacity.stop_after_delay(_SLOW_TRIES_SECONDS)
    return _retried(work, tenacity.stop_after_attempt(TRIES) | slow)


def retried_briefly(work: Callable[[], T]) -> T:
    """For a first contact, where a server that does not answer more likely means a wrong address."""
    return _retried(
        work, tenacity.stop_after_attempt(_BRIEF_TRIES) | tenacity.stop_after_delay(_BRIEF_SECONDS)
    )


def _retried(work: Callable[[], T], stop: tenacity.stop.stop_base) -> T:
    def announce(state: tenacity.RetryCallState) -> None:
        log.warning(
            "%s Trying again in %.1f s.", state.outcome and state.outcome.exception(), state.upcoming_sleep
        )

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        wait=tenacity.wait_exponential(0.05, max=10) + tenacity.wait_random(0, 0.1),
        stop=stop,
        before_sleep=announce,
        reraise=True,
    )(work)


def timed(pages: Iterator[Page], ahead: bool) -> Generator[tuple[Page, float], None, None]:
    """Each page with the time at which it was read. `ahead` reads one page in advance, on another thread."""

    def read() -> tuple[Page, float] | None:
        page = next(pages, None)
        return (page, monotonic()) if page else None

    if not ahead:
        yield from iter(read, None)
        return
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(read)
        while item := coming.result():
            coming = reader.submit(read)
            yield item


def each_page(
    read: Callable[[Span], Iterator[Page]],
    span: Span,
    handle: Callable[[Page, float], None],
    ahead: bool = False,
) -> None:
    """Handles every page of a table's range.

    After a transient error it reads again from the page that failed.
    """
    rest: Span | None = span
    pages: Generator[tuple[Page, float], None, None] | None = None

    def step(left: Span) -> Span | None:
        nonlocal pages
        pages = pages or timed(read(left), ahead)
        try:
            page, read_at = next(pages)
            handle(page, read_at)
        except BaseException:
            pages.close()
            pages = None
            raise
        if page.span.upto != span.upto:
            return span.between(page.span.upto, span.upto)
        pages.close()
        return None

    while rest is not None:
        rest = retried(partial(step, rest))
