"""A time limit for client calls that have none of their own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def in_background(call: Callable[[], T]) -> Future[T]:
    """Run `call` in a thread that does not keep the process alive."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def within(seconds: float, call: Callable[[], T]) -> T:
    """Return or raise what `call` does, or raise `TimeoutError` and leave it to its thread."""
    return result_within(seconds, in_background(call))


def result_within(seconds: float, outcome: Future[T]) -> T:
    if not wait([outcome], seconds).done:
        raise TimeoutError(f"no answer in {seconds:g} s")
    return outcome.result()


def close_soon(close: Callable[[], object]) -> None:
    """Close a client. Nothing is lost if that fails: the broker expires whatever it held."""
    with suppress(Exception):
        within(3, close)
