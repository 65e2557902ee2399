"""tests/device, in a process of its own, since the simulated device changes torch for good."""

import pytest
import torch
from support import ROOT, installed


@pytest.mark.skipif(not hasattr(torch._C, "_acc"), reason="this torch cannot simulate a device")
def test_training_search_adapting_and_a_resume_work_on_a_second_device(tmp_path):
    options = ("--device=simulated", f"--basetemp={tmp_path}/tests", "-pno:cacheprovider")
    result = installed("python", "-m", "pytest", "tests/device", *options, cwd=ROOT, check=False)
    assert result.returncode == 0, result.stdout[-6000:]
