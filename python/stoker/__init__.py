"""Compiles a trained network into an engine, and runs it on a GPU or the CPU.

engine = stoker.build("model.onnx", precision="fp16")
y = engine(x)
"""

import os
import sys
from pathlib import Path

from stoker._core import Error, gpu_count, version
from stoker.building import ImageInput, ShapeRange, build
from stoker.calibration import Calibration, calibrate, read_scales, write_scales
from stoker.engine import Context, Engine, TensorInfo, deserialize, load

__all__ = [
    "Calibration",
    "Context",
    "Engine",
    "Error",
    "ImageInput",
    "ShapeRange",
    "TensorInfo",
    "build",
    "calibrate",
    "deserialize",
    "gpu_count",
    "load",
    "read_scales",
    "write_scales",
]
__version__ = version()

# The `cuda` extra, like PyTorch, puts NVRTC where the system's loader doesn't look.
for _folder in sys.path:
    if (_nvrtc := Path(_folder, "nvidia/cu13/lib/libnvrtc.so.13")).exists():
        os.environ.setdefault("STOKER_NVRTC", str(_nvrtc.absolute()))
