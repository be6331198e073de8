openapi: 3.1.0
info:
  title: pgjoin
  version: "1"
  description: Served by `pgjoin worker --api` and `pgjoin dev`. On loopback the token is optional.
security: [{token: []}]
paths:
  /healthz:
    get:
      summary: Whether the process runs
      security: []
      responses: {"200": {description: It runs}}
  /readyz:
    get:
      summary: Whether the worker can work
      security: []
      responses: {"200": {description: It can}, "503": {description: Why it cannot}}
  /metrics:
    get:
      summary: Prometheus metrics
      security: []
      responses: {"200": {description: The text format}}
  /v1/openapi.yaml:
    get:
      summary: This description
      security: []
      responses: {"200": {description: OpenAPI as YAML}}
  /v1/joins:
    get:
      summary: Every join's ledger, lag and TTLs
      responses:
        default: {$ref: "#/components/responses/Error"}
        "200":
          description: The joins, by name, without the successors that a rebuild fills
          content:
            application/json:
              schema:
                properties:
                  joins: {type: array, items: {$ref: "#/components/schemas/Join"}}
                  now: {type: string, format: date-time}
  /v1/joins/{join}/pending:
    get:
      summary: Rows without a partner, counted by age
      parameters: [{$ref: "#/components/parameters/join"}]
      responses:
        default: {$ref: "#/components/responses/Error"}
        "200":
          description: Each row counts once, under the least bound that it fits. Empty groups are left out
          content:
            application/json:
              schema:
                properties:
                  ages:
                    type: array
                    items:
                      properties:
                        event: {type: string}
                        under_seconds: {enum: [60, 600, 3600, 86400, null]}
                        count: {type: integer}
  /v1/joins/{join}/dead-letters:
    get:
      summary: Dead letters, counted by cause
      parameters: [{$ref: "#/components/parameters/join"}]
      responses:
        default: {$ref: "#/components/responses/Error"}
        "200":
          description: The 1,000 most frequent causes
          content:
            application/json:
              schema:
                properties:
                  causes:
                    type: array
                    items:
                      properties:
                        event: {type: string}
                        reason: {enum: [invalid, unknown_type, no_key, late, future, expired, failed]}
                        field: {type: string}
                        detail: {type: string}
                        count: {type: integer}
                        first: {type: string, format: date-time}
                        last: {type: string, format: date-time}
  /v1/joins/{join}/explain:
    get:
      summary: What became of one key's events
      parameters:
        - $ref: "#/components/parameters/join"
        - {name: key, in: query, description: One value for each of the key's fields, schema: {type: array, items: {type: string}}}
      responses:
        default: {$ref: "#/components/responses/Error"}
        "200":
          description: Stored rows and dead letters, oldest first
          content:
            application/json:
              schema:
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/Explanation"}}
                  similar: {description: Stored keys that are spelt nearly like one that has no rows, type: array, items: {type: array, items: {type: string}}}
  /v1/joins/{join}/results:
    get:
      summary: A page of results
      parameters:
        - $ref: "#/components/parameters/join"
        - $ref: "#/components/parameters/filters"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        default: {$ref: "#/components/responses/Error"}
        "200": {$ref: "#/components/responses/Page"}
  /v1/joins/{join}/aggregates/{name}:
    get:
      summary: A page of an aggregate's groups
      parameters:
        - $ref: "#/components/parameters/join"
        - {name: name, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/filters"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        default: {$ref: "#/components/responses/Error"}
        "200": {$ref: "#/components/responses/Page"}
  /v1/joins/{join}/changes:
    get:
      summary: The feed, as server-sent events
      parameters:
        - $ref: "#/components/parameters/join"
        - {name: Last-Event-ID, in: header, description: The id to resume after. It overrides `after`, schema: {type: string}}
        - {name: after, in: query, description: "An event's id, or `start`. The default is now", schema: {type: string}}
      responses:
        default: {$ref: "#/components/responses/Error"}
        "200":
          description: >-
            A `ready` event, then a message for each change, with its partition, seq, relation, diff, fields and at.
            A change of more than 8 MiB has `omitted`, its size, in place of fields.
            An `expired` or `failed` event ends the stream.
          content: {text/event-stream: {schema: {type: string}}}
        "410": {$ref: "#/components/responses/Error", description: "The cursor has expired, or is of another feed"}
        "429": {$ref: "#/components/responses/Error", description: Too many feeds are open}
  /v1/events:
    post:
      summary: Publish events
      parameters:
        - {name: event, in: query, description: The name of every event in the body. Without it each names itself, schema: {type: string}}
        - {name: Idempotency-Key, in: header, description: Makes it safe to send the same body again, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json: {schema: {oneOf: [{type: object}, {type: array, items: {type: object}}]}}
          application/x-ndjson: {schema: {type: string}}
      responses:
        default: {$ref: "#/components/responses/Error"}
        "200":
          description: NATS has stored every event
          content:
            application/json:
              schema:
                properties:
                  stored: {type: integer}
                  rejected:
                    description: The stored events that a join cannot decode, and so will keep as dead letters
                    type: array
                    items:
                      properties:
                        index: {type: integer, description: Counts from 0}
                        join: {type: string}
                        reason: {type: string}
                        field: {type: string}
                        detail: {type: string}
        "413": {$ref: "#/components/responses/Error", description: The body or an event is too large}
        "429": {$ref: "#/components/responses/Error", description: Too many requests are publishing}
        "502": {$ref: "#/components/responses/Error", description: NATS did not acknowledge every event}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    join: {name: join, in: path, required: true, schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    after: {name: after, in: query, description: The `next` of the page before, schema: {type: string}}
    filters:
      name: filters
      in: query
      description: COLUMN=VALUE, for any of the columns
      schema: {type: object, additionalProperties: {type: string}}
  responses:
    Error:
      description: What went wrong
      content: {application/json: {schema: {properties: {error: {type: string}}}}}
    Page:
      description: Rows, whose numbers have every digit. One of more than 8 MiB has only `_omitted`, its size
      content:
        application/json:
          schema:
            properties:
              rows: {type: array, items: {type: object}}
              next: {type: [string, "null"]}
  schemas:
    Names: {type: array, items: {type: string}}
    Join:
      properties:
        name: {type: string}
        paused: {type: boolean}
        partitions: {type: integer}
        key: {$ref: "#/components/schemas/Names"}
        events: {$ref: "#/components/schemas/Names"}
        aggregates: {$ref: "#/components/schemas/Names"}
        has_results: {type: boolean}
        has_feed: {type: boolean}
        ledger:
          propertyNames: {enum: [read, applied, duplicate, filtered, ignored, rejected]}
          additionalProperties: {type: integer}
        lag_events: {type: [integer, "null"]}
        lag_seconds: {type: [number, "null"]}
        errors: {type: array, items: {type: string}}
        warnings: {type: array, items: {type: string}, description: Where data goes missing though no message is rejected}
        ttls:
          description: In seconds. Null is for ever
          propertyNames: {enum: [pending, state, results, changes, dead_letters]}
          additionalProperties: {type: [number, "null"]}
    Explanation:
      properties:
        at: {type: [string, "null"], format: date-time}
        event: {type: [string, "null"]}
        id: {type: [string, "null"]}
        status: {type: string}
        detail: {type: string}
        until: {type: [string, "null"], format: date-time}
        fields: {type: [object, "null"]}
        side: {enum: [left, right, null]}
        row_id: {type: [string, "null"]}
        partners: {type: [array, "null"], items: {type: string}}
        unit: {enum: [microseconds, number, null]}
        event_time: {type: [integer, "null"]}
        window_from: {type: [integer, "null"]}
        window_to: {type: [integer, "null"]}
