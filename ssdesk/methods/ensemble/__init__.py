"""Auto: a stacked ensemble, with its base learners."""
