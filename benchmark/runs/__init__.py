"""What is stored of a run: its folder and its results. Nothing here imports torch."""
