"""Using a trained run: predicting, evaluating, explaining, serving and exporting."""
