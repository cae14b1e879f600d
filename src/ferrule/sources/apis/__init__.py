"""An HTTP API, from its OpenAPI description."""
