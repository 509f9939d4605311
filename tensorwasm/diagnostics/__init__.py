"""What the user is told about their code: places in the source, libraries and remarks on loops."""
