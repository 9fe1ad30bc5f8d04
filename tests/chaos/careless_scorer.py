"""`fraudstream score` with a planted fault: it commits offsets before their alerts."""

import time

from fraudstream.kafka.librdkafka.producers import LibrdkafkaProcessor
from fraudstream_console.cli import main

commit = LibrdkafkaProcessor.commit


def commit_early(pipe, messages, offsets):
    commit(pipe, [], offsets)
    print("offsets are ahead of", len(messages), "messages", flush=True)
    time.sleep(1)
    commit(pipe, messages, offsets)


if __name__ == "__main__":
    LibrdkafkaProcessor.commit = commit_early
    main()
