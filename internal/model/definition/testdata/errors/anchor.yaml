events:
  a: *missing
