"""`fraudstream score` with a planted fault: it commits offsets before their alerts."""

import time

from fraudstream.kafka.librdkafka.producers import LibrdkafkaProcessor
from fraudstream_console.cli import main

commit = LibrdkafkaProcessor.commit


def commit_early(pipe, messages, offsets, *rest):
    commit(pipe, [], offsets, *rest)
    print("offsets are ahead of", len(messages), "messages", flush=True)
    time.sleep(1)
    commit(pipe, messages, offsets, *rest)


if __name__ == "__main__":
    LibrdkafkaProcessor.commit = commit_early
    main()
