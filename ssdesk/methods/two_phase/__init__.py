"""Two-phase method: mRMR feature selection, then fuzzy c-means with centroid pairing."""
