package api

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/publish"
	"github.com/pgjoin/pgjoin/internal/publish/input"
	"github.com/pgjoin/pgjoin/internal/testenv"
	"github.com/pgjoin/pgjoin/internal/testjoin"
)

// The join that decides the token comes first neither in the file nor by name.
const splitYAML = `
sources:
  shop: {stream: $STREAM, subjects: [$STREAM.>], lanes: {count: 8, token: 3, key_of: paid}}
events:
  order: {fields: {region: text, n: bigint, customer: text}}
  payment: {fields: {region: text, n: bigint, amount: numeric}}
joins:
  again: {kind: equi, left: order, right: order, key: customer, select: {n: l.n}}
  paid: {kind: equi, left: order, right: payment, key: [region, n], select: {n: l.n}}
`

func TestPostedEventsGetTheSubjectsThatPublishGivesThem(t *testing.T) {
	t.Parallel()
	s, database := newServer(t, ""), testenv.Database(t)
	s.stream = testenv.Name(t)
	def := testjoin.Install(t, database, strings.ReplaceAll(splitYAML, "$STREAM", s.stream))
	s.pool, s.js = testenv.Connect(t, database).Pool, testenv.JetStream(t, testenv.NATS(t))
	source := def.Sources[0]
	source.Implicit = true
	must(conn.EnsureStream(t.Context(), s.js, source))
	t.Cleanup(func() { _ = s.js.DeleteStream(context.Background(), s.stream) })
	t.Cleanup(must(s.data.Connect(t.Context(), s.pool, s.js.Conn(), slog.Default())))

	published := must(s.js.Conn().SubscribeSync(s.stream + ".>"))
	const events = `{"type":"order","region":"eu","n":1,"customer":"ann"}
{"type":"payment","region":"eu","n":"1.0"}
{"type":"payment","region":"eu","n":1,"amount":"five"}
{"type":"payment","region":"a.b >","n":2}
{"type":"payment"}`
	answer := decoded[receipt](s.call(http.StatusOK, "POST /v1/events", events))
	if r := answer.Rejected; len(r) != 2 || r[0].Index != 2 || r[1].Index != 4 {
		t.Errorf("rejected: %+v", r)
	}
	reader := must(input.Open(t.Context(), []string{"-"}, input.Options{Definition: def, Stdin: strings.NewReader(events), LeavePipes: true}))
	inputs := publish.Inputs{Reader: reader, Definition: def}
	defer inputs.Close()
	must(inputs.Publish(t.Context(), s.js, publish.Options{}))

	var want []string
	for _, subject := range []string{"order.eu,1", "payment.eu,1", "payment.eu,1", "payment.a%2Eb%20%3E,2", "payment._"} {
		want = append(want, s.stream+"."+subject)
	}
	for i, subject := range slices.Repeat(want, 2) {
		if got := must(published.NextMsgWithContext(t.Context())).Subject; got != subject {
			t.Errorf("message %d went to %s, want %s", i, got, subject)
		}
	}
}
