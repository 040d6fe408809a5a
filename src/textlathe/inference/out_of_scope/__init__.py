"""Detect texts that are unlike the training texts. classify/out_of_scope.py fits the detector."""
