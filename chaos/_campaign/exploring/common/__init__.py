"""What the searches of models and of real code share: cases, causes, budgets and the shrinker."""
