"""Distill a classifier (the teacher) into a compact model of static embeddings (the student)."""
