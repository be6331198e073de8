package conn

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin/internal/model/definition"
)

// Lanes sort unmarked messages themselves, so a server that hashed otherwise would reorder a key's messages.
func TestTheServerGivesEachSubjectTheBucketThatBucketOfDoes(t *testing.T) {
	conn, err := Connect(startServer(t, &server.Options{JetStream: true}).ClientURL())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	for i, c := range []struct {
		subjects, published string
		token, typeToken    int
	}{
		{"S.>", "S.order.KEY", 3, 0},
		{"S.>", "S.KEY.eu.order", 2, 4},
		{"S.order.* S.payment.*", "S.payment.KEY", 3, 0},
		{"S.eu.*.*.>", "S.eu.order.KEY.more.still", 4, 3},
	} {
		name := fmt.Sprint("s", i)
		source := definition.Source{
			Stream: name, Subjects: strings.Fields(strings.ReplaceAll(c.subjects, "S", name)), Implicit: true,
			Split: definition.Split{Count: 7, Token: c.token}, TypeFrom: definition.TypeFrom{Token: c.typeToken},
		}
		stream, err := EnsureStream(t.Context(), js, source)
		if err != nil {
			t.Fatal(err)
		}
		if err := CheckMapping(stream.CachedInfo().Config, source); err != nil {
			t.Error(err)
		}
		for key := range 30 {
			subject := strings.NewReplacer("S", name, "KEY", fmt.Sprint("é", key)).Replace(c.published)
			ack, err := js.Publish(t.Context(), subject, nil)
			if err != nil {
				t.Fatal(err)
			}
			msg, err := stream.GetMsg(t.Context(), ack.Sequence)
			if err != nil {
				t.Fatal(err)
			}
			keyless := strings.NewReplacer("S", name, "KEY", "_").Replace(c.published)
			if want := fmt.Sprintf("_pgjoin.%d.%s", BucketOf(subject, c.token), keyless); msg.Subject != want {
				t.Errorf("%s: stored as %s, want %s", c.subjects, msg.Subject, want)
			}
		}
	}
}
