"""Decoding on a CPU, with ONNX Runtime. Only `export` needs torch.

`export` traces the plain modules into `graphs`, by way of `lowering`, and `session` runs those
for the search. `cache` keeps what was exported or converted on first use.

Importing this package switches ONNX Runtime's telemetry off, which its wheels have on by default.
That works only before the runtime itself is imported.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
