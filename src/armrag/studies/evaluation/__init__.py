"""Proof of whether the memory helped."""

from armrag.studies.evaluation.experiment import evaluate

__all__ = ["evaluate"]
