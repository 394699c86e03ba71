"""Type inference: parsing cells as numbers, dates, categories, classes or missing values."""
