"""The worker: it reads Kafka and counts into the store, and does nothing else."""
