"""The ends of each contender, as their documentation would have them."""
