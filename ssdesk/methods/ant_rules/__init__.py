"""Associative classification by self-training ant colony optimization (Awan and Shahzad, 2021)."""
