"""The bounds and hard instances that `leadline study` puts to the test."""

from leadline.theory.evaluating import calibrated_depth, depth_sign, minimax_rate, mse_lower_bound, mse_upper_bound

__all__ = ["calibrated_depth", "depth_sign", "minimax_rate", "mse_lower_bound", "mse_upper_bound"]
