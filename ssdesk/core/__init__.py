"""Shared numerics and infrastructure that depend on no particular method."""
