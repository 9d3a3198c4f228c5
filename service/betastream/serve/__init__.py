"""The HTTP service. It reads the store and never talks to Kafka."""
