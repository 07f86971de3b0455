"""One broad measure of the estimators: real tensors, seeded random draws, and rivals at their best."""
