"""What changes weights. It needs the `train` extra."""

from armrag.core.errors import require_extra

require_extra("train", "Training", "torch", "transformers", "accelerate", "matplotlib", "peft")
