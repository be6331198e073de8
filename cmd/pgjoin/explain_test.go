package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestAnEventPostedWithTheTokenIsExplained(t *testing.T) {
	t.Parallel()
	p, database := newProject(t), testenv.Database(t)
	p.Setenv("DATABASE_URL="+database, "NATS_URL="+testenv.PrivateNATS(t, 0))
	p.Write("token", "sesame\n")
	p.Write("empty", "\n")
	p.run(exitUsage, "worker", "--api").says("--api needs --listen")
	p.run(exitUsage, "worker", "--api", "--listen", "127.0.0.1:0", "--api-token-file", "empty").says("is empty")
	p.run(exitFailure, "explain", "shop", "o1").says("pgjoin migrate up")
	p.run(0, "generate")
	p.run(0, "migrate", "up")

	worker := p.start("worker", "--api", "--api-token-file", "token", "--listen", "127.0.0.1:0", "--log-format", "json")
	base := "http://" + worker.await(`"address":"(\S+?)"`)
	post := func(token string) int {
		const payment = `{"type":"payment","payment_id":"p\u001b","order_id":"o1","amount":5}`
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, base+"/v1/events", strings.NewReader(payment))
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		testenv.Must(t, err)
		response.Body.Close()
		return response.StatusCode
	}
	if status := post("wrong"); status != http.StatusUnauthorized {
		t.Errorf("a wrong token gave %d", status)
	}
	testenv.Await(t, "the event is taken", func() bool { return post("sesame") == http.StatusOK })
	awaitScalar(t, database, "SELECT applied FROM pgjoin.ledger", "1")

	testenv.Contains(t, p.run(0, "explain", "shop", "o1").Stdout.String(), `payment p\x1b: waiting, kept until`, "no order is stored")
	testenv.Contains(t, p.run(0, "explain", "shop", "o1", "--json").Stdout.String(), `"status": "waiting"`)
	testenv.Contains(t, p.run(0, "explain", "shop", "o2").Stdout.String(), `shop knows nothing of the key ["o2"]`)
	p.run(exitFailure, "explain", "shop").says("give 1 value")
	p.run(exitFailure, "explain", "shoop", "o1").says("no join named", "pgjoin status")
}
