package pgjoin

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

func validate(t *testing.T, text []byte) error {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(SchemaFile)
	if err != nil {
		t.Fatal(err)
	}
	var document any
	if err := yaml.Unmarshal(text, &document); err != nil {
		t.Fatal(err)
	}
	return schema.Validate(document)
}

func TestTheSchemaAcceptsEveryValidDefinition(t *testing.T) {
	for _, pattern := range []string{"examples/*/joins.yaml", "examples/starter.yaml", "internal/model/definition/testdata/valid/*.yaml"} {
		paths, err := filepath.Glob(pattern)
		if err != nil || len(paths) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if err := validate(t, text); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

// node is the part of a schema that says which words are allowed.
type node struct {
	Properties, Definitions map[string]node
	Enum                    []string
}

// The parser answers a word that is like no other by listing those that it takes in that place.
const probe = "zzzzzzzzzzzz"

// places has, for each part of the schema with keys or an enum, a definition with a ? where that part goes.
var places = map[string]string{
	"":          `?`,
	"source":    `{sources: {s: ?}}`,
	"lanes":     `{sources: {default: {lanes: ?}}}`,
	"type_from": `{sources: {s: {type_from: ?}}}`,
	"event":     `{events: {e: ?}}`,
	"type":      `{events: {e: {fields: {f: ?}}}}`,
	"field":     `{events: {e: {fields: {f: ?}}}}`,
	"outside":   `{events: {e: {fields: {f: {from: ?}}}}}`,
	"join":      join(`?`),
	"side":      join(`{kind: equi, left: ?}`),
	"lifetime":  join(`{kind: overlap, key: t, right: e, left: {event: e, lifetime: ?}}`),
	"aggregate": join(`{kind: equi, aggregates: {a: ?}}`),
	"value":     join(`{kind: equi, aggregates: {a: {values: {v: ?}}}}`),
	"changes":   join(`{kind: equi, changes: ?}`),
	"into":      join(`{kind: equi, into: ?}`),
	"ttl":       join(`{kind: equi, ttl: ?}`),

	"source.envelope":      `{sources: {s: {envelope: ?}}}`,
	"source.unknown_types": `{sources: {s: {unknown_types: ?}}}`,
	"event.protobuf":       `{events: {e: {protobuf: ?}}}`,
	"event.id_scope":       `{events: {e: {id_scope: ?, fields: {f: text}}}}`,
	"outside.nats":         `{events: {e: {fields: {f: {from: {nats: ?}}}}}}`,
	"join.kind":            join(`{kind: ?}`),
	"join.how":             join(`{kind: equi, how: ?}`),
	"join.direction":       join(`{kind: asof, direction: ?}`),
	"join.scope":           join(`{kind: latest, scope: ?}`),
	"changes.from":         join(`{kind: equi, changes: {subject: s, from: ?}}`),
}

func join(text string) string {
	return `{events: {e: {time: t, fields: {t: bigint}}}, joins: {j: ` + text + `}}`
}

func TestTheSchemaAndTheParserTakeTheSameWords(t *testing.T) {
	var root node
	if err := json.Unmarshal(Schema, &root); err != nil {
		t.Fatal(err)
	}
	parts := map[string]node{"": root}
	for name, part := range root.Definitions {
		parts[name] = part
		for key, property := range part.Properties {
			parts[name+"."+key] = property
		}
	}
	offer := regexp.MustCompile(probe + `(?:: unknown key|"); use (.*)`)
	for name, part := range parts {
		words, mistake := part.Enum, probe
		if part.Properties != nil {
			words, mistake = slices.Collect(maps.Keys(part.Properties)), "{"+probe+": 1}"
		}
		if words == nil && places[name] == "" {
			continue
		}
		text := []byte(strings.Replace(places[name], "?", mistake, 1))
		_, err := definition.Parse("joins.yaml", text)
		if err == nil || !offer.MatchString(err.Error()) {
			t.Errorf("%q: the parser lists no words for %s: %v", name, text, err)
			continue
		}
		offered := regexp.MustCompile(`, | or `).Split(offer.FindStringSubmatch(err.Error())[1], -1)
		slices.Sort(words)
		if slices.Sort(offered); !slices.Equal(offered, words) {
			t.Errorf("%q: the parser takes %v, but the schema %v", name, offered, words)
		}
		if err := validate(t, text); err == nil || part.Properties != nil && !strings.Contains(err.Error(), probe) {
			t.Errorf("%q: the schema does not refuse the mistake in %s: %v", name, text, err)
		}
	}
}
