"""Forms made from JSON Schemas, without any widgets."""
