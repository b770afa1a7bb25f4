"""The fault-tolerant process pool for batches, evaluation and the service, and its Dask adapter."""
