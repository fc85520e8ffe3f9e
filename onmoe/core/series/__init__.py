"""Many series in one long table: each one's level, trend, seasons and lags."""
