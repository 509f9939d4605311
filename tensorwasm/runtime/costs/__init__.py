"""What a run did, and the estimate of its time on a GPU."""
