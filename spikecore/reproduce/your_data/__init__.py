"""What notebook 12 needs to take a user's names into prose, plots and files unharmed."""
