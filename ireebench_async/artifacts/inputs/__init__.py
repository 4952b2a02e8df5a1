"""What a model is fed: the user's arrays, and valid ones of our own for the rest."""
