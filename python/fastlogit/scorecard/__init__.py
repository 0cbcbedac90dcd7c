"""Credit scoring: tables of bins, whole points with reasons, and drift between samples."""
