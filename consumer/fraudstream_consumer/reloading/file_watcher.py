"""Notices that a file was replaced, and loads the new one while the old one is still in use."""

import logging
import threading
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from fraudstream.errors import FraudstreamError
from fraudstream.model.file import read_model
from fraudstream.model.scoring import OnnxModel

log = logging.getLogger(__name__)

CHECK_SECONDS = 0.5

Loaded = TypeVar("Loaded")
FileStamp = tuple[int, ...]
"""Changes whenever the file does."""


@dataclass(frozen=True, eq=False)
class AcceptedFile:
    """The file in use. A worker that is restarted gets it, so that it decides like the others."""

    content: bytes
    checked: FileStamp
    """The last file that was accepted or refused."""
    refused: str | None = None
    """Why that file is not in use."""


AcceptedFiles = dict[str, AcceptedFile]
"""By the `subject` of their watchers."""


@dataclass(frozen=True)
class CandidateFile(Generic[Loaded]):
    loaded: Loaded
    content: bytes
    stamp: FileStamp


class FileWatcher(ABC, Generic[Loaded]):
    subject: str
    """What the file holds, as the log calls it."""

    def __init__(self, path: Path, accepted: AcceptedFile | None = None) -> None:
        """Without an `accepted` file, it starts with the file as it is now."""
        self._path = path
        if accepted is None:
            stamp = self._stamp()  # Before the read, or a change in between would be missed.
            first, content = self._read(in_background=False)
            accepted = AcceptedFile(content, stamp)
        else:
            first = self._load(accepted.content)
        self.first: Loaded = first
        """What the scorer starts with."""
        self.accepted = accepted
        self._loaded = accepted.checked
        self._candidates: deque[CandidateFile[Loaded]] = deque(maxlen=1)
        self._closed = threading.Event()
        self._lock = threading.Lock()
        threading.Thread(target=self._watch, daemon=True).start()

    @abstractmethod
    def _read(self, *, in_background: bool) -> tuple[Loaded, bytes]:
        """Load the file, or raise `FraudstreamError`. `_load` can load it again from the bytes."""

    @abstractmethod
    def _load(self, content: bytes) -> Loaded: ...

    def take(self) -> CandidateFile[Loaded] | None:
        """Return the newest file that was loaded and has not been taken yet."""
        return self._candidates.pop() if self._candidates else None

    def accept(self, candidate: CandidateFile[Loaded]) -> None:
        with self._lock:
            if candidate.stamp == self._loaded:
                self.accepted = AcceptedFile(candidate.content, candidate.stamp)
            else:  # The file has changed again, and may have been refused since.
                self.accepted = replace(self.accepted, content=candidate.content)

    def refuse(self, stamp: FileStamp, cause: str) -> None:
        with self._lock:
            self.accepted = replace(self.accepted, checked=stamp, refused=cause)
        log.error("refused the new %s and kept the old one: %s", self.subject, cause)

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        before = self._loaded
        while not self._closed.wait(CHECK_SECONDS):
            now = self._stamp()
            if now == before != self._loaded:  # Wait until the file has stopped changing.
                self._loaded = now
                try:
                    self._candidates.append(CandidateFile(*self._read(in_background=True), now))
                except FraudstreamError as error:
                    self.refuse(now, str(error))
            before = now

    def _stamp(self) -> FileStamp:
        return stamp_of(self._path)


class ModelWatcher(FileWatcher[OnnxModel]):
    subject = "model"

    def __init__(
        self, path: Path, threshold: float | None, accepted: AcceptedFile | None = None
    ) -> None:
        self._threshold = threshold
        super().__init__(path, accepted)

    def _read(self, *, in_background: bool) -> tuple[OnnxModel, bytes]:
        content = read_model(self._path)
        return self._load(content), content

    def _load(self, content: bytes) -> OnnxModel:
        return OnnxModel(content, str(self._path), self._threshold)


def stamp_of(path: Path) -> FileStamp:
    try:
        found = path.stat()
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
