"""Talking to Kafka without Faust: connections, topics, clients and the local broker."""
