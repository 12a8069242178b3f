import functools
import os
import tempfile

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50
)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    # Workers inherit the variable, so they share the kernels that any of them compiles.
    if "TINYENC_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="tinyenc-kernels-")
        config.add_cleanup(cache.cleanup)
        os.environ["TINYENC_CACHE_DIR"] = cache.name


@functools.cache
def has_gpu():
    import torch

    return torch.cuda.is_available()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not has_gpu():
        if os.environ.get("TINYENC_REQUIRE_CUDA") == "1":
            pytest.fail("TINYENC_REQUIRE_CUDA=1, but PyTorch finds no GPU", pytrace=False)
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def unread_keys_are_news(monkeypatch):
    """A process reports an unread key once, and no test may depend on the tests before it."""
    monkeypatch.setattr("tinyenc.config._unread_keys._reported", set())
    monkeypatch.delenv("TINYENC_IGNORE_KEYS", raising=False)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param
