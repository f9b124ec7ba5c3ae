"""From a log to a recommendation: choosing cb, auditing and fitting."""
