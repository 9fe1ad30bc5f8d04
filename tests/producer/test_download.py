import gzip
import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fraudstream.errors import FraudstreamError
from fraudstream_producer import download


@pytest.fixture
def site(tmp_path):
    """A folder, and the loopback address that serves it."""
    folder = tmp_path / "site"
    folder.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def fetch(url, out):
    return download.fetch_ulb(url, out, lambda fraction, detail: None)


def test_only_a_file_with_the_right_hash_is_kept(site, tmp_path, monkeypatch):
    (folder, url), out = site, tmp_path / "creditcard.csv"
    monkeypatch.setattr(download, "ULB_SHA256", hashlib.sha256(b"right").hexdigest())
    (folder / "right").write_bytes(b"right")
    (folder / "wrong").write_bytes(b"wrong")
    for path, named in (("wrong", "wrong SHA-256"), ("absent", "404")):
        with pytest.raises(FraudstreamError, match=named):
            fetch(f"{url}/{path}", out)
    assert list(tmp_path.iterdir()) == [folder]
    assert [fetch(f"{url}/right", out), fetch(f"{url}/absent", out)] == [True, False]
    assert out.read_bytes() == b"right"


def test_another_file_of_that_name_is_not_replaced(site, tmp_path):
    out = tmp_path / "creditcard.csv"
    out.write_text("mine")
    with pytest.raises(FraudstreamError, match="is not the ULB file"):
        fetch(site[1], out)
    assert out.read_text() == "mine"


def test_the_real_file_passes_the_check(site, real_data, tmp_path, cli):
    folder, url = site
    content = gzip.decompress((real_data / "creditcard.csv.gz").read_bytes())
    (folder / "file").write_bytes(content)
    result = cli("data", "fetch", "--url", f"{url}/file", "--json", cwd=tmp_path)
    assert json.loads(result.stdout)["downloaded"]
    assert (tmp_path / "creditcard.csv").read_bytes() == content
