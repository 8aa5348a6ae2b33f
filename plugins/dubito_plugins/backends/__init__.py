"""What each kind of server accepts and how it differs, as data."""
