"""Migrations from older project formats. No other package knows those formats."""
