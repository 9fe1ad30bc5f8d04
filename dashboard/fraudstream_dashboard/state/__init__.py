"""What the dashboard keeps in memory, and the figures that it computes from that."""
