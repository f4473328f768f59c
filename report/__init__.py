"""Tables in, a page and charts out."""
