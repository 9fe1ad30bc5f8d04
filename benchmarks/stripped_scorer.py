"""`fraudstream`, with a scorer that has no reasons, no drift sample and no statistics.

The product has no such option, so they are patched out. A name that has moved is an error here.
"""

from unittest.mock import patch

from fraudstream.pipeline import pipeline
from fraudstream_console.cli import main
from fraudstream_consumer import committing


class NoStatistics:
    def __init__(self, card):
        self.card = card

    def add(self, *_):
        pass


def no_reasons(model, inputs, *_):
    return [[] for _ in inputs]


def commit_no_reports(self, *arguments, commit=committing.Committer._commit, **named):
    self._collectors.clear()
    commit(self, *arguments, **named)


with (
    patch.object(pipeline, "explain", no_reasons),
    patch.object(committing, "StatisticsCollector", NoStatistics),
    patch.object(committing.Committer, "_commit", commit_no_reports),
):
    main()
