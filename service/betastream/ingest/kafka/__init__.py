"""Everything that talks to Kafka or knows its formats."""
