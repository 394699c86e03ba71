"""Text features: n-gram TF-IDF, latent semantic analysis and static embeddings."""
