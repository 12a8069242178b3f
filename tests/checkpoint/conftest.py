import warnings

import pytest

import tinyenc
from tinyenc.cli import main


@pytest.fixture(autouse=True)
def no_unexpected_warnings():
    """What a load assumes is part of its result, so a test has to expect each warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", tinyenc.ConfigWarning)
        yield


@pytest.fixture
def path(tmp_path):
    """With no suffix, since files are told apart by their content."""
    return tmp_path / "model"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        try:
            found = main(list(map(str, arguments)))
        except SystemExit as stop:
            found = stop.code
        output = capsys.readouterr()
        assert found == status, output
        return output

    return run
