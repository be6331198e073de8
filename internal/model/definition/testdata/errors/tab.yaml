events:
  a:
	fields: {k: text}
