"""A dense net with skip connections, on V1..V28 and the robust-scaled amount.

Its source trains on a balanced sample and names no optimiser. Here it learns from every row that
it is given: Adam, batch 1,024, up to 20 epochs, keeping the one of least validation loss. In tables
of another layout every input is robust-scaled.
"""

from fraudstream_trainer.learning.nets import Schedule, Tensor, dense, fit_net, scaled
from fraudstream_trainer.learning.scaling import Scaling
from fraudstream_trainer.models import FittedModel, TrainingContext


def fit(context: TrainingContext) -> FittedModel:
    scaling = Scaling.robust(context.training.inputs).except_components(context.training)

    def body(raw: Tensor) -> Tensor:
        width = raw.shape[1]
        inputs = scaled(raw, scaling)
        a = dense(64)(inputs)
        b = dense(64)(a)
        c = dense(64)(a + b)
        d = dense(width)(c)
        e = dense(width)(d)
        return dense(width)(e + d + inputs)

    return fit_net(body, context, Schedule(batch=1024, epochs=20, patience=4))
