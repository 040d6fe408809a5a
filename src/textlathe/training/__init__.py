"""The training loop that every network shares. Start reading at loop.py."""
