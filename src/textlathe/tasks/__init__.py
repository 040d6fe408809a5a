"""Task types, with their targets, losses, metrics and calibration."""
