import os

import pytest


def missing(reason):
    """CI installs what these tests need, so there they may not skip."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def slangpy():
    try:
        import slangpy
    except ImportError as error:
        missing(f"needs SlangPy: {error}")
    return slangpy


@pytest.fixture(scope="session")
def vulkan(slangpy):
    try:
        return slangpy.Device(slangpy.DeviceType.vulkan, enable_hot_reload=False)
    except RuntimeError:
        missing("needs a Vulkan driver that SlangPy can use; docs/slang.md names one for the CPU")
