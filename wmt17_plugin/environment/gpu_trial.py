"""A process that runs real kernels on each GPU, and prints what it found.

That torch sees a GPU says little: its build may have no code for it, or no cuDNN that loads.
"""

import json
from typing import Any

import torch
from torch import Tensor, nn

from wmt17_plugin.fast.hardware import fastest_precision
from wmt17_plugin.model.lstm import run_layer


def wrong_result(device: torch.device) -> bool:
    """Whether an LSTM layer and a product give other results on the device than on the CPU."""
    weights, inputs = nn.LSTM(8, 8).all_weights[0], torch.randn(3, 8)

    @torch.no_grad()
    def result(on: torch.device) -> Tensor:
        moved, zeros = [each.to(on) for each in weights], torch.zeros(2, 8, device=on)
        outputs, _, _ = run_layer(inputs.to(on), [2, 1], moved, zeros, may_round=False)
        return (outputs @ outputs.T).cpu()

    return not torch.allclose(result(device), result(torch.device("cpu")), atol=0.01)


def _tried(index: int) -> dict[str, Any]:
    found: dict[str, Any] = {}
    try:
        gpu, device = torch.cuda.get_device_properties(index), torch.device("cuda", index)
        capability = f"compute capability {gpu.major}.{gpu.minor}"
        found["description"] = f"{gpu.name}, {gpu.total_memory / 1e9:.0f} GB, {capability}"
        found["free_bytes"] = torch.cuda.mem_get_info(index)[0]
        found["auto"] = fastest_precision(device, decoding=False)
        found["fault"] = "its results are wrong" if wrong_result(device) else ""
    except Exception as error:  # CUDA's and cuDNN's come in many classes
        found["fault"] = _first_line(error)
    return found


def _first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def main() -> None:
    gpus, fault = [], ""
    try:
        torch.cuda.init()  # unlike `is_available`, it says why not
        gpus = [_tried(index) for index in range(torch.cuda.device_count())]
    except Exception as error:
        fault = _first_line(error)
    print(json.dumps({"gpus": gpus, "fault": fault}))


if __name__ == "__main__":
    main()
