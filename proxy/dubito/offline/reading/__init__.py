"""From a file as someone saved it to records. `records.read_records` is the way in."""
