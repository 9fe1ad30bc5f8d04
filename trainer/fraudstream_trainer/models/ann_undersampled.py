"""The net of `ann` with batch 8, on all frauds and as many random genuine rows.

Left open by its source: the amount is standardised by the sample's own mean and deviation.
"""

from dataclasses import replace

from fraudstream_trainer.data.samples import balanced_context, sample_notes
from fraudstream_trainer.models import FittedModel, TrainingContext, ann


def fit(context: TrainingContext) -> FittedModel:
    sample = balanced_context(context)
    return replace(ann.fit(sample, batch=8), notes=sample_notes(sample.training, context.training))
