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

LOOK_SECONDS = 0.5


FileStamp = tuple[int, ...]
"""Changes whenever the file does."""


@dataclass(frozen=True)
class AcceptedModel:
    """What a worker that is started again needs, in order to go on like the others."""

    content: bytes
    checked: FileStamp
    """The last file that was accepted or refused."""
    refused: str | None = None
    """Why that file is not in use."""


class Offer(NamedTuple):
    model: OnnxModel
    content: bytes
    stamp: FileStamp


class FileWatcher:
    def __init__(
        self, path: Path, threshold: float | None, accepted: AcceptedModel | None = None
    ) -> None:
        """Without an `accepted` model, it begins with the file as it is now."""
        self._path = path
        self._threshold = threshold
        if accepted is None:
            stamp = self._look()  # Before the read, or a change in between would be missed.
            accepted = AcceptedModel(read_model(path), stamp)
        self.accepted = accepted
        self._loaded = accepted.checked
        self._offered: deque[Offer] = deque(maxlen=1)
        self._closed = threading.Event()
        self._lock = threading.Lock()
        threading.Thread(target=self._follow, daemon=True).start()

    def load_accepted(self) -> OnnxModel:
        return OnnxModel(self.accepted.content, str(self._path), self._threshold)

    def take(self) -> Offer | None:
        """The newest whole model that has not been taken yet."""
        return self._offered.pop() if self._offered else None

    def accept(self, offer: Offer) -> None:
        with self._lock:
            if offer.stamp == self._loaded:
                self.accepted = AcceptedModel(offer.content, offer.stamp)
            else:  # The file has changed again, and may have been refused since.
                self.accepted = replace(self.accepted, content=offer.content)

    def refuse(self, stamp: FileStamp, cause: str) -> None:
        with self._lock:
            self.accepted = replace(self.accepted, checked=stamp, refused=cause)
        log.error("refused the new model, and the old one goes on: %s", cause)

    def close(self) -> None:
        self._closed.set()

    def _follow(self) -> None:
        before = self._loaded
        while not self._closed.wait(LOOK_SECONDS):
            now = self._look()
            if now == before != self._loaded:  # One that is still being written gets time.
                self._loaded = now
                try:
                    content = read_model(self._path)
                    model = OnnxModel(content, str(self._path), self._threshold)
                except FraudstreamError as error:
                    self.refuse(now, str(error))
                else:
                    self._offered.append(Offer(model, content, now))
            before = now

    def _look(self) -> FileStamp:
        try:
            found = self._path.stat()
        except OSError:
            return ()
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
