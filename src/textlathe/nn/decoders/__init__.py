"""Networks that predict the next token. Start reading at gpt.py."""
