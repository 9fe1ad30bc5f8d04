import pytest

from tests.cards import ROLE_FLAGS
from tests.consumer.state.feeds import TABLE, predicted
from tests.in_process import invoke


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cards")
    TABLE.to_csv(folder / "payments.csv", index=False)
    return folder


@pytest.fixture(scope="package")
def model(folder):
    out = folder / "model.onnx"
    options = ["--id=payment", "--model=lightgbm", "--train-from=2024-01-20", "--out", out]
    invoke("train", folder / "payments.csv", *ROLE_FLAGS, *options)
    return out


@pytest.fixture(scope="package")
def offline(model, folder):
    return predicted(model, TABLE, folder)
