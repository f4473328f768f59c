"""Values the customer base: lifetime value, cohorts, migration between stages, and annual budgets."""
