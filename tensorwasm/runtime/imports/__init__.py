"""What the host supplies for a module's imports."""
