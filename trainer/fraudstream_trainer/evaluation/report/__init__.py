"""Self-contained HTML reports. `page` and `figure` know nothing of models or training."""
