"""Downloads the ULB file, and keeps it only if its hash is right."""

import hashlib
import urllib.request
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path

from fraudstream.errors import FraudstreamError
from fraudstream.files import whole_file

ULB_URL = "https://storage.googleapis.com/download.tensorflow.org/data/creditcard.csv"
ULB_SHA256 = "76274b691b16a6c49d3f159c883398e03ccd6d1ee12d9d8ee38f4b4b98551a89"
ULB_BYTES = 150_828_752
ELSEWHERE = "the same file is on Kaggle as mlg-ulb/creditcardfraud"


def fetch_ulb(url: str, out: Path, progress: Callable[[float, str], None]) -> bool:
    """False if `out` already is the file. Another file of that name is never replaced."""
    if out.is_file():
        with out.open("rb") as present:
            if hashlib.file_digest(present, "sha256").hexdigest() == ULB_SHA256:
                return False
        raise FraudstreamError(f"{out} exists and is not the ULB file: remove it, or give --out")
    digest, size = hashlib.sha256(), 0
    with whole_file(out) as file:
        try:
            with urllib.request.urlopen(url, timeout=30) as response:
                while size <= ULB_BYTES and (block := response.read(1 << 20)):
                    digest.update(block)
                    size += file.write(block)
                    progress(size / ULB_BYTES, f"{size / 1e6:.0f} of {ULB_BYTES / 1e6:.0f} MB")
        except (OSError, HTTPException, ValueError) as error:
            raise FraudstreamError(f"cannot download {url}: {error}; {ELSEWHERE}") from error
        if digest.hexdigest() != ULB_SHA256:
            raise FraudstreamError(
                f"what {url} sent ({size:,} bytes) has the wrong SHA-256, and was not kept: "
                f"try again; {ELSEWHERE}"
            )
    return True
