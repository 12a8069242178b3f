import pytest


@pytest.fixture(params=["core", "portable"])
def route(request, monkeypatch):
    """The portable route is what a device without kernels gets."""
    if request.param == "portable":
        monkeypatch.setattr("tinyenc.torch.rays._routes.is_off_the_core", lambda like: True)
    return request.param
