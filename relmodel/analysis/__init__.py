"""Questions about models and tests, beyond their verdicts."""
