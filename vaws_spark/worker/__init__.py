"""All that runs on executors. It is shipped to them, and needs only Python and PySpark."""
