"""The group, date and weight of each row: columns that guide training, and that no model reads."""
