"""From a query to a trace."""
