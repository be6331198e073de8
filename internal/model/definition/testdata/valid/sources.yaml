sources:
  shop:
    stream: SHOP
    subjects: [shop.>]
    lanes: [shop.eu.*, [shop.us.*, shop.ca.>]]
    type_from: {token: 3}
    envelope: cloudevents
    unknown_types: ignore
  default: {type_from: {path: meta.type}}
events:
  order.v1:
    source: shop
    null_values: ["", NULL, NA]
    fields:
      k: text
      at: {type: timestamptz, from: [day, hour], format: "%F %H", timezone: Asia/Tokyo}
  unused: {source: default, fields: {k: text}}
joins:
  j: {kind: latest, scope: stream, left: order.v1, right: order.v1, key: k, changes: {subject: out.j}}
