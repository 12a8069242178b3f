"""The trainer, and the losses and optimizers for a loop of your own."""
