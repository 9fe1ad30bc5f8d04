"""Notices that the model file was replaced, and loads the new one while the old one scores."""

import logging
import threading
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from fraudstream.errors import FraudstreamError
from fraudstream.model.file import read_model
from fraudstream.model.scoring import OnnxModel

log = logging.getLogger(__name__)

CHECK_SECONDS = 0.5


FileStamp = tuple[int, ...]
"""Changes whenever the file does."""


@dataclass(frozen=True)
class AcceptedModel:
    """The model in use. A worker that is restarted gets it, so that it scores like the others."""

    content: bytes
    checked: FileStamp
    """The last file that was accepted or refused."""
    refused: str | None = None
    """Why that file is not in use."""


class Candidate(NamedTuple):
    model: OnnxModel
    content: bytes
    stamp: FileStamp


class FileWatcher:
    def __init__(
        self, path: Path, threshold: float | None, accepted: AcceptedModel | None = None
    ) -> None:
        """Without an `accepted` model, it starts with the file as it is now."""
        self._path = path
        self._threshold = threshold
        if accepted is None:
            stamp = self._stamp()  # Before the read, or a change in between would be missed.
            accepted = AcceptedModel(read_model(path), stamp)
        self.accepted = accepted
        self._loaded = accepted.checked
        self._candidates: deque[Candidate] = deque(maxlen=1)
        self._closed = threading.Event()
        self._lock = threading.Lock()
        threading.Thread(target=self._watch, daemon=True).start()

    def load_accepted(self) -> OnnxModel:
        return OnnxModel(self.accepted.content, str(self._path), self._threshold)

    def take(self) -> Candidate | None:
        """Return the newest model that was loaded and has not been taken yet."""
        return self._candidates.pop() if self._candidates else None

    def accept(self, candidate: Candidate) -> None:
        with self._lock:
            if candidate.stamp == self._loaded:
                self.accepted = AcceptedModel(candidate.content, candidate.stamp)
            else:  # The file has changed again, and may have been refused since.
                self.accepted = replace(self.accepted, content=candidate.content)

    def refuse(self, stamp: FileStamp, cause: str) -> None:
        with self._lock:
            self.accepted = replace(self.accepted, checked=stamp, refused=cause)
        log.error("refused the new model and kept the old one: %s", cause)

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        before = self._loaded
        while not self._closed.wait(CHECK_SECONDS):
            now = self._stamp()
            if now == before != self._loaded:  # Wait until the file has stopped changing.
                self._loaded = now
                try:
                    content = read_model(self._path)
                    model = OnnxModel(content, str(self._path), self._threshold)
                except FraudstreamError as error:
                    self.refuse(now, str(error))
                else:
                    self._candidates.append(Candidate(model, content, now))
            before = now

    def _stamp(self) -> FileStamp:
        try:
            found = self._path.stat()
        except OSError:
            return ()
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
