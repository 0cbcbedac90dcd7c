"""From a table and a plan to the rows that the core fits."""
