"""`rollick plot`: learning curves as a picture, a table or a report."""
