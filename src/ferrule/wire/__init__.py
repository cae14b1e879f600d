"""Messages, errors, revisions, framing and header rules. No I/O."""
