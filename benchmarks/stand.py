"""What the measures of one run share: data, model, broker, and topics and files made once."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

from benchmarks.backlog import fill
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.model.scoring import OnnxModel


@dataclass
class Stand:
    """For a measure with another model, use `dataclasses.replace(stand, model_file=...)`."""

    data: Path
    handbook: Path
    model_file: Path
    rows: int
    rounds: int
    only: list[str]
    settings: KafkaSettings
    scratch: Path
    _backlogs: dict = field(default_factory=dict, init=False)

    @cached_property
    def model(self):
        return OnnxModel.load(self.model_file)

    def chosen(self, contenders):
        return [each for each in contenders if each.key in self.only]

    def backlog(self, contender, rows):
        """The contender's start-up rows and `rows` more, in its format."""
        key = (contender.warm_up_rows + rows, contender.wire_format)
        if key not in self._backlogs:
            self._backlogs[key] = fill(self.settings, self.data, self.model, *key)
        return self._backlogs[key]

    def file(self, rows):
        """A CSV file of the data's own lines, repeated as often as it takes."""
        path = self.scratch / f"{self.data.stem}-{rows}.csv"
        if not path.exists():
            with self.data.open("rb") as source, path.open("wb") as copy:
                copy.write(next(source))
                copy.writelines(islice(cycle(line.rstrip() + b"\n" for line in source), rows))
        return path
