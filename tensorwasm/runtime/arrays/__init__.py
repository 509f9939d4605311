"""Arrays in linear memory, and their exchange with other libraries."""
