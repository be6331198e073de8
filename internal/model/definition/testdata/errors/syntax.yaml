events:
  a:
    where: "k" = 1
