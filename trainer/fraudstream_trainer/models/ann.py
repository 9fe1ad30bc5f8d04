"""Dense 16, 24, dropout 0.25, 20, 24, on V1..V28 and the standardised amount; batch 32, 5 epochs.

Left open by its source: Adam's rate is Keras's 0.001, and the last epoch is kept. In tables of
another layout every input is standardised.
"""

from fraudstream_trainer.learning.nets import Schedule, Tensor, dense, fit_net, keras, scaled
from fraudstream_trainer.learning.scaling import Scaling
from fraudstream_trainer.models import FittedModel, TrainingContext


def fit(context: TrainingContext, batch: int = 32) -> FittedModel:
    scaling = Scaling.standard(context.training.inputs).except_components(context.training)

    def body(raw: Tensor) -> Tensor:
        hidden = scaled(raw, scaling)
        for layer in (dense(16), dense(24), keras.layers.Dropout(0.25), dense(20), dense(24)):
            hidden = layer(hidden)
        return hidden

    return fit_net(body, context, Schedule(batch, epochs=5))
