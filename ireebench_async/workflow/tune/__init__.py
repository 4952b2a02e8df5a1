"""`tune`: a search for each model on each kind of device, and the suite that keeps the winners."""
