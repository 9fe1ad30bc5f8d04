"""Kafka's jars: pinned in jars.txt, fetched by Maven coordinates, checked and cached per user."""

import hashlib
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

import platformdirs
from filelock import FileLock

from fraudstream.errors import FraudstreamError
from fraudstream_console.printing.terminal import progress, say

PARALLEL_DOWNLOADS = 6
KAFKA_PINS = files(__package__).joinpath("jars.txt")


@dataclass(frozen=True)
class Jar:
    group: str
    artifact: str
    version: str
    sha256: str
    classifier: str = ""
    packaging: str = "jar"

    def __str__(self) -> str:
        return f"{self.group}:{self.artifact}:{self.version}"

    @property
    def path(self) -> Path:
        return cache_directory() / f"{self.artifact}-{self.version}.{self.packaging}"

    def matches(self, path: Path) -> bool:
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256


def cache_directory() -> Path:
    chosen = os.environ.get("FRAUDSTREAM_CACHE")
    root = Path(chosen) if chosen else platformdirs.user_cache_path("fraudstream")
    return root.absolute() / "kafka"


def pinned_jars(pins: Traversable = KAFKA_PINS) -> list[Jar]:
    lines = pins.read_text().splitlines()
    return [Jar(*line.replace(":", " ").split()) for line in lines if not line.startswith("#")]


def classpath(jars: list[Jar] | None = None) -> list[Path]:
    """The jars, by default Kafka's, checked against their hashes. Fetches any that fail."""
    jars = jars or pinned_jars()
    if not all(jar.matches(jar.path) for jar in jars):
        cache_directory().mkdir(parents=True, exist_ok=True)
        with FileLock(cache_directory() / "fetch.lock"):
            # Another process may have fetched them while this one waited for the lock.
            if missing := [jar for jar in jars if not jar.matches(jar.path)]:
                fetch_all(missing)
    return [jar.path for jar in jars]


def fetch_all(jars: list[Jar]) -> None:
    say(f"Fetching Apache Kafka's jars ({len(jars)}) into {cache_directory()}")
    with progress("Apache Kafka") as update, ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
        try:
            for done, job in enumerate(as_completed(pool.submit(fetch, jar) for jar in jars), 1):
                job.result()
                update(done / len(jars), f"{done} of {len(jars)} jars")
        finally:
            pool.shutdown(cancel_futures=True)


def fetch(jar: Jar) -> None:
    """Download one jar. It is put in the cache only if it is complete and its hash is right."""
    from jgo.maven import MavenContext

    mirror = os.environ.get("FRAUDSTREAM_MAVEN_REPOSITORY")
    remotes = {"mirror": mirror.rstrip("/")} if mirror else None
    source = "FRAUDSTREAM_MAVEN_REPOSITORY" if mirror else "Maven Central"
    with tempfile.TemporaryDirectory(dir=cache_directory()) as scratch:
        maven = MavenContext(repo_cache=Path(scratch), remote_repos=remotes, timeout=30)
        component = maven.project(jar.group, jar.artifact).at_version(jar.version)
        artifact = component.artifact(jar.classifier, jar.packaging)
        try:
            download = artifact.resolve()
        except (OSError, RuntimeError) as error:
            # jgo's own text holds the address, and so perhaps a mirror's password.
            cause = "not served" if isinstance(error, RuntimeError) else type(error).__name__
            raise FraudstreamError(
                f"cannot fetch {jar} from {source} ({getattr(error, 'strerror', None) or cause}): "
                "the first start needs the network; check it, or HTTPS_PROXY, and try again"
            ) from error
        if not jar.matches(download):
            raise FraudstreamError(
                f"the download of {jar} does not have its pinned SHA-256 and was discarded: "
                "try again, and check any proxy on the way"
            )
        download.replace(jar.path)
