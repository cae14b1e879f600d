"""Getting, saving and presenting access tokens."""
