"""The bundle: experiments, their store, the claims, the plots and the command line."""
