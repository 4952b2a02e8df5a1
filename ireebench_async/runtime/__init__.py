"""What can be timed. Each runtime says how a case is prepared, launched, read and explained."""
