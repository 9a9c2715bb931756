"""Experiments that run the product on models with a known truth."""
