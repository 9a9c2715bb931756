"""Finite worlds, and batched rollouts of a frozen policy in them under a shifted frame."""
