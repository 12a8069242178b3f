"""A key that the caller's own code reads is mentioned once, and a misspelling is always heard."""

import warnings

import pytest

import tinyenc

GRID = {"otype": "HashGrid", "n_levels": 2, "log2_hashmap_size": 4}
PROGRESSIVE = GRID | {"include_xyz": True, "start_level": 4}


def warnings_of(*configs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for config in configs:
            tinyenc.create(3, config)
    return [str(each.message) for each in caught]


def test_a_key_is_reported_once_in_a_process_wherever_it_stands():
    config = GRID | {"include_xyz": True}
    assert warnings_of(config, config) == [
        "encoding.include_xyz: tinyenc does not read this key for Grid; "
        "to silence this, add include_xyz to the environment variable TINYENC_IGNORE_KEYS"
    ]
    assert warnings_of(config, {"otype": "Composite", "nested": [config]}) == []


def test_the_same_key_is_reported_for_another_type():
    configs = [{"otype": otype, "n_levels": 2} for otype in ("OneBlob", "Frequency", "OneBlob")]
    first, second = warnings_of(*configs)
    assert "for OneBlob" in first and "for Frequency" in second


@pytest.mark.parametrize("keys", ["include_xyz,start_level", " start_level, include_xyz,"])
def test_silencing_some_keys_leaves_the_other_warnings(monkeypatch, keys):
    monkeypatch.setenv("TINYENC_IGNORE_KEYS", keys)
    config = PROGRESSIVE | {"n_levles": 4, "finest": 512, "stochastic_interpolation": True}
    paths = {message.partition(":")[0] for message in warnings_of(config)}
    assert paths == {"encoding.n_levles", "encoding.finest", "encoding.stochastic_interpolation"}


@pytest.mark.parametrize("key", ["num_levels", "n_bins ", "a.b"])
def test_a_likely_slip_is_reported_every_time_with_no_advice_to_silence_it(key):
    first, second = warnings_of(GRID | {key: 4}, GRID | {key: 4})
    assert first == second and "TINYENC_IGNORE_KEYS" not in first


def test_a_key_that_looks_misspelt_can_be_silenced_by_name(monkeypatch):
    monkeypatch.setenv("TINYENC_IGNORE_KEYS", "num_levels")
    assert warnings_of(GRID | {"num_levels": 4}) == []


@pytest.mark.filterwarnings("error")
def test_a_warning_that_is_an_error_is_raised_every_time():
    for _ in range(2):
        with pytest.raises(tinyenc.ConfigWarning, match="include_xyz"):
            tinyenc.create(3, PROGRESSIVE)


def test_strict_refuses_a_key_that_is_silenced(monkeypatch):
    monkeypatch.setenv("TINYENC_IGNORE_KEYS", "include_xyz,start_level")
    with pytest.raises(tinyenc.ConfigError, match="include_xyz: tinyenc does not read"):
        tinyenc.create(3, PROGRESSIVE, strict=True)
