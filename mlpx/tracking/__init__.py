"""Copies runs to TensorBoard and MLflow. follower.py drives an adapter for each."""
