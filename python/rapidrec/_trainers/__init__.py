"""What the public modules for PyTorch are built from. Importing a module here imports torch."""
