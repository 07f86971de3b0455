"""The files that readers open: pages, figures and copies of the notebooks."""
