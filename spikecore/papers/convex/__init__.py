"""The convex problems of `spikecore.denoise`: nuclear norms of tensors, after Zheng and Tomioka."""
