env: Toy-v0
