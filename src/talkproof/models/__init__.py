"""The model catalog, downloads and inference runtimes."""
