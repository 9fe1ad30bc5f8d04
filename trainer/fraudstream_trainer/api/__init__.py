"""The Python API, which the `fraudstream` package offers as `train`, `load` and `Model`."""
