"""Estimating coefficients: least squares, Newton's method, gradient descent, penalties."""
