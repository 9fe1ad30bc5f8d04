"""A scorer's statistics, status and Prometheus metrics."""
