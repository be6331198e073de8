# Which readings were above the limit in force when they arrived? Only arrival order counts.

events:
  reading:
    fields: {freezer: text, reading_no: bigint, celsius: numeric}
  setting:
    fields: {freezer: text, max_celsius: numeric}

joins:
  too_warm:
    # A reading looks up its freezer's last setting. A new setting changes no earlier result.
    kind: latest
    left: reading
    right: setting
    key: freezer
    match: l.celsius > r.max_celsius
    select: {freezer: l.freezer, reading_no: l.reading_no, celsius: l.celsius, max_celsius: r.max_celsius}
