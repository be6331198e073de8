sources:
  default: {split: a..b}
events:
  outside:
    fields:
      a: {type: text, from: {token: 0}}
      b: {type: text, from: {header: "a b"}}
      c: {type: bigint, from: {nats: stored_at}}
      d: {type: text, from: {token: 1, header: A}}
      e: {type: text, from: {nats: time}}
  no_file: {protobuf: {file: missing.proto, message: shop.Order}}
  broken: {protobuf: {file: testdata/errors/broken.proto, message: shop.Order}}
  no_message: {protobuf: {file: testdata/errors/order.proto, message: shop.Ordre}}
  paths:
    protobuf: {file: testdata/errors/order.proto, message: shop.Order}
    fields:
      orderId: text
      tags: text
      a: {type: text, from: tags.first}
      b: {type: text, from: cents.whole}
joins:
  j: {query: table paths}
