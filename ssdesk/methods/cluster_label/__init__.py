"""Cluster-and-label: PAM clustering, optimal class assignment and an SVM."""
