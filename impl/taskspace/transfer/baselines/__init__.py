"""Distances that measure no path: Task2Vec and the Wasserstein distances."""
