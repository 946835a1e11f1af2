"""Proof of whether the memory helped."""

from armrag.evaluation.experiment import evaluate

__all__ = ["evaluate"]
