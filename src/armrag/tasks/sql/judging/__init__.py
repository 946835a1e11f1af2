"""Compare a query with the reference, on the data and on changed copies of it."""
