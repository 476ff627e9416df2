"""Learning a family: affinity, clusters, training and the model."""
