"""Where tasks and notebooks run: local workers, a Dask cluster, a kernel."""
