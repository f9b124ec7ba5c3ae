"""Methods that iterate a backup to its fixed point, or over a horizon."""
