joins:
  j:
    aggregates: {a: {values: {n: {count: *}}}}
