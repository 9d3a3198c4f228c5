"""The statistics, on NumPy arrays. Nothing here knows of Kafka, Redis or HTTP."""
