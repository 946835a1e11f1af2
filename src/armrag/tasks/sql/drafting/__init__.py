"""Material for a cold start: pairs from a schema, and the queries of a history."""
