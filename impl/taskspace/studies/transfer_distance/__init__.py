"""Experiments on Gao & Chaudhari's distance. Each job transfers a model between two tasks."""
