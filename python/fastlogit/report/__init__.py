"""Output for readers: tables for a paper, and a model's report as one page of HTML."""
