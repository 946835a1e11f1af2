"""Our own decoder: Llama-style models in int8 on x86 CPUs. Other code uses only these names.

`benchmarks/learn.py` times it against llama.cpp and CTranslate2.
"""

from armrag.models.local.packed.engine import PackedEngine
from armrag.models.local.packed.int8 import Linear, quantised_layer
from armrag.models.local.packed.network import fits, kernels, save

__all__ = ["Linear", "PackedEngine", "fits", "kernels", "quantised_layer", "save"]
