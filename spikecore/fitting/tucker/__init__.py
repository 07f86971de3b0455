"""The default `denoise`: the posterior mean of a Tucker model with learned priors. docs/denoise.md has the model."""
