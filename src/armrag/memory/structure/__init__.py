"""Learn from the stored rationales to foresee how a new question will be solved."""
