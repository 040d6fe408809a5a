"""The lifecycle that every training run follows."""
