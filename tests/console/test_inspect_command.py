from fraudstream.model.card import ModelCard
from fraudstream.model.file import shipped_model
from fraudstream.model.scoring import OnnxModel


def test_the_shipped_model_is_shown_by_default(cli):
    shown = cli("inspect").stdout
    assert OnnxModel.load().card.version in shown
    assert "227,845 rows with 417 frauds" in shown


def test_json_gives_the_whole_card(cli):
    shown = cli("inspect", shipped_model(), "--json").stdout
    assert ModelCard.model_validate_json(shown) == OnnxModel.load().card


def test_a_damaged_model_gives_one_line_and_fails(cli, tmp_path):
    (tmp_path / "half.onnx").write_bytes(shipped_model().read_bytes()[:5000])
    (line,) = cli("inspect", tmp_path / "half.onnx", status=1).stderr.splitlines()
    assert "half.onnx is damaged" in line
