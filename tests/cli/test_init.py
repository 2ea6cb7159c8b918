import pytest
from click.testing import CliRunner

from swaywatch import config
from swaywatch.cli import init
from swaywatch.config.building import BuildingConfig
from testkit.running import cli


def test_a_terminal_is_asked_until_it_answers_well_or_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(init, "_at_a_terminal", lambda: True)
    result = CliRunner().invoke(init.command, [str(tmp_path)], input="brick\nMasonry\n0\n4\n\n")
    assert result.exit_code == 0
    assert config.load(tmp_path / "node.yaml").building == BuildingConfig(type="masonry", storeys=4)


@pytest.mark.parametrize(
    ("options", "building"),
    [([], None), (["--type", "c1", "--code", "LOW"], BuildingConfig(type="C1", code="low"))],
)
def test_a_script_is_never_asked(tmp_path, options, building):
    cli("init", tmp_path, *options)
    assert config.load(tmp_path / "node.yaml").building == building


def test_a_wrong_type_writes_nothing(tmp_path):
    assert "masonry" in cli("init", tmp_path, "--type", "brick", code=2).stderr
    assert not list(tmp_path.iterdir())


def test_it_makes_its_folder(tmp_path):
    cli("init", tmp_path / "a" / "b" / "roof.yaml")
    cli("init", f"{tmp_path}/c/")
    assert (tmp_path / "a/b/roof.yaml").is_file() and (tmp_path / "c/node.yaml").is_file()
