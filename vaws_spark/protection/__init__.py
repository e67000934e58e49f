"""`vaws.protect`: verifying a program that was written for plain PySpark."""
