"""Shortcuts between batches, matrices and the pipeline."""

from types import SimpleNamespace

import numpy as np

from fraudstream.batch.batch import Batch
from fraudstream.batch.roles import Roles
from fraudstream.batch.schema import Schema
from fraudstream.codecs.decoding import Decoder
from fraudstream.features.inputs import to_inputs
from fraudstream.pipeline.pipeline import Pipeline


def matrix(batch, names):
    return to_inputs(Schema.of(names), batch)


def run_pipeline(model, inputs):
    """The result for a model whose inputs are its own columns."""
    fields = dict(zip(model.card.inputs, inputs.T.astype(np.float64), strict=True))
    blank = np.full(len(inputs), "", object)
    return Pipeline(model).run(
        Batch(np.arange(len(inputs)), model.card.roles, fields, blank, blank)
    )


class Decoding:
    """Decodes messages, and gives the model inputs of the sound ones beside the faults."""

    def __init__(self, columns, new_schemas=tuple, roles=None):
        self._schema = Schema.of(columns)
        self._decoder = Decoder(
            self._schema, roles or Roles(), history=bool(roles), new_schemas=new_schemas
        )

    def decode(self, values):
        batch, faults, _ = self._decoder.decode(values)
        inputs = to_inputs(self._schema, batch)
        return SimpleNamespace(batch=batch, indexes=batch.positions, inputs=inputs, faults=faults)
