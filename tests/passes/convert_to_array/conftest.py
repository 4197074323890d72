import mlir_cases
import pytest


@pytest.fixture(
    params=["reference", pytest.param("device", marks=[pytest.mark.long, pytest.mark.device])]
)
def build(request):
    """Makes a callable of upstream text. The quick suite builds only a few for the device."""
    return getattr(mlir_cases, f"on_{request.param}")
