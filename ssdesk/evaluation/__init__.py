"""Model evaluation: cross-validation, checks, drift, active learning and studies."""
