"""Benchmark studies: a grid of tables x methods x label budgets x splits, scored and compared."""
