"""Builds each peer's own environment, once, and again when its pins or sources change."""

import atexit
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

PEERS = Path(__file__).parent / "peers"
RELEASE = "bf39a88"
"""The commit of version 0.1.0."""


def python_peer(environment, script):
    """The command that runs `script` with the pins of `requirements/ENVIRONMENT.txt`."""
    home, pins = PEERS / f".venv-{environment}", PEERS / "requirements" / f"{environment}.txt"
    python, uv = home / "bin" / "python", [sys.executable, "-m", "uv", "--quiet"]
    build(
        home,
        [pins],
        [*uv, "venv", "--allow-existing", "--python", sys.executable, home],
        [*uv, "pip", "sync", "--compile-bytecode", "--python", python, pins],
    )
    return [python, PEERS / script]


@cache
def released_path():
    """The `PYTHONPATH` of a checkout of the release, in a folder that is removed at exit."""
    folder = TemporaryDirectory(prefix="fraudstream-release-")
    atexit.register(folder.cleanup)
    root, archive = Path(folder.name), Path(folder.name, "release.tar")
    packages = [root, *(root / each for each in ("producer", "consumer", "trainer", "console"))]
    for command in (
        ["git", "-C", PEERS.parents[1], "archive", "--output", archive, RELEASE],
        ["tar", "--extract", "--file", archive, "--directory", root],
        [sys.executable, "-m", "compileall", "-q", root / "fraudstream", *packages[1:]],
    ):
        subprocess.run(command, check=True, stdout=sys.stderr)
    return ":".join(map(str, packages))


def kafka_streams():
    project = PEERS / "kafka-streams"
    target, pom = project / "target", project / "pom.xml"
    goals = ["clean", "compile", "dependency:copy-dependencies"]
    build(target, [pom, *project.glob("src/**/*.java")], ["mvn", "-B", "-q", "-f", pom, *goals])
    # What it unpacks and stores goes to the working directory, which is removed after each run.
    return [
        "java",
        "-Djava.io.tmpdir=.",
        "-cp",
        f"{target}/classes:{target}/dependency/*",
        "Scorer",
    ]


def build(home, sources, *commands):
    stamp = home / "built"
    if stamp.exists() and all(file.stat().st_mtime < stamp.stat().st_mtime for file in sources):
        return
    for command in commands:
        subprocess.run(command, check=True, stdout=sys.stderr)
    stamp.touch()
