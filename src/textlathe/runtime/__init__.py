"""Devices, processes, time budgets, logging and the Hugging Face Hub."""
