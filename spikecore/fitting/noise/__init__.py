"""What the residuals say about the noise: its tail, its scales, and the loss that suits it."""
