"""A table's versions in each of its copies, with the commands that restore them."""
