import itertools

import pytest

from tests.security.certificates import issue
from tests.security.secured_broker import secured_broker
from tests.security.token_server import oauth_server


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return issue(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="package")
def issuer(folder):
    with oauth_server(folder) as url:
        yield url


@pytest.fixture(scope="package")
def secured(folder, issuer):
    with secured_broker(folder, issuer) as running:
        yield running


@pytest.fixture(scope="package")
def config(folder):
    """Save lines as a properties file, beside the certificates."""
    numbers = itertools.count()

    def save(*lines):
        file = folder / f"{next(numbers)}.properties"
        file.write_text("\n".join(lines) + "\n")
        return file

    return save
