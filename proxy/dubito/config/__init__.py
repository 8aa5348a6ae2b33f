"""Settings from flags, `DUBITO_*` variables and a YAML file, in that order of precedence."""
