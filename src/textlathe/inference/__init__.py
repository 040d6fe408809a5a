"""A trained classifier. The only code that scores; it imports no torch and no scikit-learn."""
