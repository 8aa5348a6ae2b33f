"""Child processes for what would stall or crash the event loop: models, and heavy libraries."""
