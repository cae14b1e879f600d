"""A SQL database: a model's own queries, which only read, and the operator's named ones."""
