import pytest


@pytest.fixture
def device_with_double(device):
    if not device.target.double:
        pytest.skip("these cases are compared with NumPy's float64")
    return device
