package pgjoin

import _ "embed"

// SchemaFile is the name by which the starter definition refers to the schema.
const SchemaFile = "joins.schema.json"

// Schema is the JSON Schema of a definition file. It checks shapes only; the parser checks the rest.
//
//go:embed joins.schema.json
var Schema []byte
