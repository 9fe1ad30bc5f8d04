"""Rewrite jars.txt: `make kafka-jars`. For maintainers; it needs Maven.

The closure is resolved here, once, because jgo's own resolution is slow and lets log4j's bill of
materials replace kafka-clients with an older one.
"""

import hashlib
import re
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

ROOTS = (
    ("org.apache.kafka", "kafka_2.13", "4.4.0"),
    ("org.apache.logging.log4j", "log4j-slf4j-impl", "2.25.4"),
)
HEADER = (
    "# Apache Kafka and what it needs to run: Maven coordinates and SHA-256. "
    "Renew with: make kafka-jars"
)
POM = "<project><modelVersion>4.0.0</modelVersion>{}<dependencies>{}</dependencies></project>"
COORDINATES = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
RESOLVED = re.compile(r"(\S+):jar:([^:]+):\w+:(.+?\.jar)(?=\s)")


def resolve(coordinates: Iterable[tuple[str, str, str]]) -> str:
    """Maven's list of everything that the roots need at run time, with each file's path."""
    roots = "".join(f"<dependency>{COORDINATES.format(*root)}</dependency>" for root in coordinates)
    with tempfile.TemporaryDirectory() as project:
        Path(project, "pom.xml").write_text(POM.format(COORDINATES.format("pin", "pin", 1), roots))
        options = ["-DincludeScope=runtime", "-DoutputAbsoluteArtifactFilename", "-DoutputFile=out"]
        subprocess.run(
            ["mvn", "-B", "-C", "-q", "dependency:list", *options], cwd=project, check=True
        )
        return Path(project, "out").read_text()


def pin(coordinates: Iterable[tuple[str, str, str]], header: str, file: Path) -> None:
    pins = sorted(
        f"{name}:{version} {hashlib.sha256(Path(path).read_bytes()).hexdigest()}"
        for name, version, path in RESOLVED.findall(resolve(coordinates))
    )
    file.write_text("\n".join([header, *pins, ""]))


if __name__ == "__main__":
    pin(ROOTS, HEADER, Path(__file__).with_name("jars.txt"))
