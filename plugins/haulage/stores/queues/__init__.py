"""What Redis Streams and Kafka share: messages as rows, and a run's share of them."""
