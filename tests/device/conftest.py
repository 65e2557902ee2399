"""These tests run on what `--device` names: CUDA, or tests/support/simulated_device.py."""

import importlib

import pytest
import torch


@pytest.fixture(scope="session")
def device(request):
    if request.config.getoption("device") == "cuda":
        yield torch.device("cuda", 0)
        return
    with importlib.import_module("simulated_device").running() as simulated:
        yield simulated


@pytest.fixture
def counting(device):
    if device.type == "cuda":
        pytest.skip("only the simulated device counts")
    return importlib.import_module("simulated_device").counting


@pytest.fixture(autouse=True)
def torchs_own_settings():
    yield
    torch.use_deterministic_algorithms(False)
    torch.backends.cudnn.allow_tf32 = True
