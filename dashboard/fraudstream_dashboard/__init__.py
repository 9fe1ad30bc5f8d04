"""The live page. It reads only Kafka, so it covers every scorer and needs no store of its own."""
