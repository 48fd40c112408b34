"""Reading CSV, Excel and Parquet files."""

from auditkit.datasets.tables.table import Table, read_table

__all__ = ["Table", "read_table"]
