events:
  a:
    fields:
      k: text
      b: {type: date, format: ["%Y-%M-%d", "%d/%m", "%F %Q", "%F %", "%s"]}
      c: {type: timestamptz, format: ["%F %H:%m", "%F %I:%M", "%F %H %S", "%-d %B %Y %l:%M %p %:z"]}
      d: {type: jsonb, from: [x, y]}
      e: {type: text, from: [x, $.source.lsn], strip_nul: always}
      f: {type: date, format: xlsx}
joins:
  j: {kind: equi, left: a, right: a, key: k}
