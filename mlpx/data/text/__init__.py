"""Free text: hashed n-grams, and a ridge regression on their TF-IDF."""
