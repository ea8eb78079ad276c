"""What operators see: metrics and the log. No key, prompt or answer gets here."""
