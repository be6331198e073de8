package decode

import (
	"testing"
	"time"
)

func TestFieldsComeFromTheSubjectHeadersAndNATS(t *testing.T) {
	d := newDecoder(t, specOf(t, "", `fields: {tenant: {type: bigint, from: {token: 3}}, region: {type: text, from: {header: Region}},
  at: {type: timestamptz, from: {nats: stored_at}}, n: {type: bigint, from: {nats: sequence}}, subject: {type: text, from: {nats: subject}}}`))
	const facts = ` "2024-03-31T09:15:00.000001+00:00" 5 `
	for want, msg := range map[string][]string{
		`7 "é \"a\""` + facts + `"events.e.7"`:         {"events.e.7", "REGION", `é "a"`, "region", "b"},
		`null null` + facts + `"events.e"`:             {"events.e"},
		`"seven" is not a number`:                      {"events.e.seven"},
		`"\xff" is not valid UTF-8; if it comes from…`: {"events.e.7", "Region", "\xff"},
	} {
		m := message(msg[0], `{"tenant": 1, "region": "the body's"}`, msg[1:]...)
		m.Seq, m.StoredAt = 5, time.Date(2024, 3, 31, 9, 15, 0, 1999, time.UTC)
		expectRead(t, d, m, want)
	}
}

func TestAPathReachesIntoAStringOfJSON(t *testing.T) {
	d := newDecoder(t, specOf(t, "", `fields: {id: {type: text, from: doc._id.$oid}, n: {type: bigint, from: doc.list.1}, doc: text}`))
	expectRead(t, d, message("events.e", `{"doc": "{\"_id\": {\"$oid\": \"a\"}, \"list\": \"[1, 2]\"}"}`), `"a" 2 "{…`)
	expectRead(t, d, message("events.e", `{"doc": "{\"_id\": {\"$oid\": \"a\"}, cut"}`), `null null "{…`)

	mongo := newDecoder(t, specOf(t, "envelope: debezium, type_from: {path: source.collection}", `id: id, fields: {id: {type: text, from: _id.$oid}}`))
	expectRead(t, mongo, message("events.x", `{"op": "c", "source": {"collection": "e"}, "after": "{\"_id\": {\"$oid\": \"a\"}}"}`), `"a"`)
}
