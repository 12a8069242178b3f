import warnings

import pytest

import tinyenc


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
