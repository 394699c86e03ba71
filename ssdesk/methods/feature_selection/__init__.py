"""Feature selection: binary cuckoo search with rough sets, mRMR, and CFS baselines."""
