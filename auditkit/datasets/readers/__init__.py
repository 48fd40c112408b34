"""One module for each way in which data lies on disk. `registry` lists the readers."""
