"""Watches a rules file together with its lists."""

import pickle
import time
from contextlib import suppress
from pathlib import Path

from fraudstream.errors import FraudstreamError
from fraudstream.expressions.toml_file import TomlFile
from fraudstream.pipeline.rules.file import RulesContent, RulesFile, list_paths, load_rules
from fraudstream_consumer.reloading.file_watcher import (
    AcceptedFile,
    FileStamp,
    FileWatcher,
    stamp_of,
)

PAUSE_SECONDS = 0.001
"""Python runs one thread at a time, so loading a long list leaves these gaps for scoring."""


class RulesWatcher(FileWatcher[RulesFile]):
    subject = "rules file"

    def __init__(self, path: Path, accepted: AcceptedFile | None = None) -> None:
        self._latest: RulesFile | None = None
        self._lists: list[Path] = []
        self._lists_of: FileStamp | None = None
        super().__init__(path, accepted)

    def _read(self, *, in_background: bool) -> tuple[RulesFile, bytes]:
        def pause() -> None:
            if in_background:
                time.sleep(PAUSE_SECONDS)

        self._latest = load_rules(self._path, self._latest, pause)
        return self._latest, pickle.dumps(self._latest)

    def _load(self, content: bytes) -> RulesFile:
        """The bytes come from `_read` in another worker of this scorer, and never from a file."""
        rules: RulesFile = pickle.loads(content)
        self._latest = rules
        return rules

    def _stamp(self) -> FileStamp:
        """It covers the lists that the file names now, also if the file is not in use."""
        own = stamp_of(self._path)
        if own != self._lists_of:
            self._lists, self._lists_of = [], own
            with suppress(FraudstreamError):
                self._lists = list(list_paths(TomlFile(self._path, RulesContent)).values())
        return own + tuple(part for path in self._lists for part in stamp_of(path))
