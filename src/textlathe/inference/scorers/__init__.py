"""Trained members, which map inputs to logits."""
