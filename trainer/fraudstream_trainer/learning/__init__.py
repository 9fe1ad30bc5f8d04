"""What the models are built from: nets, boosted trees, scaling and calibration."""
