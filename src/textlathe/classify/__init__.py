"""Training a classifier: the plan, the members, and the stack that combines them."""
