"""Reading tables, files, queries and Dask frames."""
