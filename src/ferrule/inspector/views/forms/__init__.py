"""The widgets of a form that is made from a JSON Schema."""
