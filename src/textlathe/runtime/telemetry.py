"""Turn off the usage reports that dependencies send by default."""

import os

_OPT_OUT_VARIABLES = {
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime's events and device identifier
    "WANDB_ERROR_REPORTING": "false",  # W&B's crash reports and analytics
    "HF_HUB_DISABLE_TELEMETRY": "1",  # the hub client's environment details
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",  # the request by which datasets counts a load
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # transformers' request to convert a .bin model
}


def disable_telemetry() -> None:
    """Set each opt-out variable that the user has not set.

    Most are read once, at import, so call this before importing the library. It is never called
    at module level, because importing textlathe must not change the environment.
    """
    for name, value in _OPT_OUT_VARIABLES.items():
        os.environ.setdefault(name, value)
