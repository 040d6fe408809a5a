"""Networks that map a token sequence to one vector."""
