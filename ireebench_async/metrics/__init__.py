"""What a launch can be judged by. Each metric has its own series in the history."""
