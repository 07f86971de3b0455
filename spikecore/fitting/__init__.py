"""The engine under `fit`, `decompose` and the default `denoise`. docs/fit.md describes it."""
