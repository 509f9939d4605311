"""The passes that replace what PTX has no instruction for."""
