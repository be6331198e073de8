package api

import (
	"bufio"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const shopEvents = `
{"type":"order","order_id":"o1","customer":"ann"}
{"type":"order","order_id":"o2"}
{"type":"order","order_id":"o'3","customer":"bo"}
{"type":"payment","payment_id":"p1","order_id":"o1","amount":5}
{"type":"payment","payment_id":"p2","order_id":"o1","amount":5}
{"type":"payment","payment_id":"p3","order_id":"o1","amount":5}
{"type":"payment","payment_id":"p4","order_id":"o1","amount":7}
{"type":"payment","payment_id":"p5","order_id":"o2","amount":12345678901234567890.123456789}
{"type":"payment","payment_id":"p6","order_id":"o9","amount":1}
{"type":"payment","payment_id":"p7","order_id":"o9","amount":"much"}`

func TestTheReadRoutesReportAJoin(t *testing.T) {
	s := newSite(t)
	s.join(shopEvents)
	const ok, bad, missing, shop = http.StatusOK, http.StatusBadRequest, http.StatusNotFound, "/v1/joins/shop"
	s.get(ok, "/v1/joins", `"name":"shop","paused":false,"partitions":2,"key":["order_id"],"events":["order","payment"]`,
		`"aggregates":["customers"],"has_results":true,"has_feed":true`, `"read":10,"applied":9`, `"errors":[]`, `"pending":3600`)
	s.get(ok, shop+"/pending", `{"ages":[{"event":"payment","under_seconds":60,"count":1}]}`)
	s.get(ok, shop+"/dead-letters", `"event":"payment","reason":"invalid","field":"amount"`)
	s.get(ok, shop+"/explain?key=o9", `"status":"waiting"`, `"status":"invalid"`, `"row_id":"`)
	s.get(ok, shop+"/explain?key=o2", `"partners":["`, "12345678901234567890.123456789")
	s.get(ok, shop+"/explain?key=o8", `{"rows":[]}`)
	s.get(ok, shop+"/results?order_id=o2", `{"rows":[{"paid":12345678901234567890.123456789,"order_id":"o2"}],"next":null}`)
	s.get(ok, shop+"/results?order_id=o'3", `[{"paid":null,"order_id":"o'3"}]`)
	s.get(ok, shop+"/results?order_id=o1&column.paid=7.0", `[{"paid":7,"order_id":"o1"}]`)
	s.get(ok, shop+"/aggregates/customers?customer=ann", `[{"customer":"ann","paid":22}]`)

	s.get(bad, shop+"/explain", "give 1 value")
	s.get(bad, shop+"/results?paid=much", "much")
	s.get(bad, shop+"/results?_key=1", "has no column")
	for _, query := range []string{"limit=0", "limit=1001", "after=!", "paid=1&paid=2", "order_id=%00", "order_id=%zz"} {
		s.get(bad, shop+"/results?"+query)
	}
	for _, path := range []string{"/v1/joins/pgjoin/results", "/v1/joins/%00/results", shop + "/aggregates/_results", shop + "/aggregates/dead_letters"} {
		s.get(missing, path)
	}

	// Three results are equal, and one group is null.
	for path, count := range map[string]int{shop + "/results?": 6, shop + "/results?order_id=o1&": 4, shop + "/aggregates/customers?": 3} {
		whole := s.pages(path, mostRows)
		for limit := 1; limit <= 3; limit++ {
			if paged := s.pages(path, limit); len(whole) != count || !slices.Equal(paged, whole) {
				t.Errorf("%s by %d gave %s, want the %d rows of %s", path, limit, paged, count, whole)
			}
		}
	}

	lookUp := pageQuery{Join: "shop", View: "results", Lead: &column{Name: "order_id", Type: "text"}}
	lookUp.Filters = []column{*lookUp.Lead}
	tx := must(s.pool.Begin(t.Context()))
	defer func() { _ = tx.Rollback(t.Context()) }()
	must(tx.Exec(t.Context(), "SET LOCAL enable_seqscan = off"))
	rows, _ := tx.Query(t.Context(), "EXPLAIN "+query("page.sql.tmpl", lookUp), []string{"o1"}, nil, "", 10, rowBytes)
	testenv.Contains(s, strings.Join(must(pgx.CollectRows(rows, pgx.RowTo[string])), "\n"), "order_id = 'o1'::text", "Index Cond")
}

func (s *site) pages(path string, limit int) (rows []string) {
	for after := new(""); after != nil && len(rows) < 100; {
		p := decoded[page](s.call(http.StatusOK, fmt.Sprintf("GET %slimit=%d&after=%s", path, limit, *after), ""))
		for _, row := range p.Rows {
			rows = append(rows, string(row))
		}
		after = p.Next
	}
	return rows
}

func TestPublishingTakesAWholeBodyOnceOrNothing(t *testing.T) {
	s := newSite(t)
	const post, order = "POST /v1/events", `{"type":"order","order_id":"o1"}`
	for _, body := range []string{"", "[]", "7", order + "\n{", "[" + order, "[" + order + ",1]", "[" + order + "]" + order, order + "]"} {
		s.call(http.StatusBadRequest, post, body)
	}
	s.call(http.StatusBadRequest, post+"?event=refund", order)
	s.call(http.StatusRequestEntityTooLarge, post, strings.Repeat(" ", mostBodyBytes+1))
	s.call(http.StatusRequestEntityTooLarge, post, strings.Repeat("{}", mostEvents+1))
	s.call(http.StatusRequestEntityTooLarge, post, order+`{"a":"`+strings.Repeat("x", int(s.js.Conn().MaxPayload()))+`"}`)

	for range 2 {
		testenv.Contains(s, s.call(http.StatusOK, post, "[\n"+order+",\n"+order+"\n]", "Idempotency-Key: a"), `{"stored":2,"rejected":[]}`)
	}
	s.call(http.StatusOK, post, "{\n\"type\": \"order\",\n\"order_id\": \"o2\"\n}", "Idempotency-Key: a")
	testenv.Contains(s, s.call(http.StatusOK, post+"?event=payment", `{"payment_id":"p1","order_id":"o1"}`+"\n"+`{"payment_id":"p2"}`),
		`"stored":2,"rejected":[{"index":1,"join":"shop","reason":"no_key"`)

	stream := must(s.js.Stream(t.Context(), s.stream))
	var subjects []string
	for seq := range stream.CachedInfo().State.Msgs {
		subjects = append(subjects, strings.TrimPrefix(must(stream.GetMsg(t.Context(), seq+1)).Subject, s.stream))
	}
	if want := []string{".shop.order", ".shop.order", ".shop.order", ".till.payment", ".till.payment"}; !slices.Equal(subjects, want) {
		t.Errorf("the stream has %q, want %q", subjects, want)
	}
	testenv.Must(t, s.js.DeleteStream(t.Context(), s.stream))
	testenv.Contains(s, s.call(http.StatusBadGateway, post, order), "acknowledged 0 of 1")
}

// follow opens the feed, and returns what reads the id and the data of its next event.
func (s *site) follow(query string, headers ...string) (next func() (id, data string)) {
	response := s.open("GET /v1/joins/shop/changes"+query, "", headers...)
	s.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewScanner(response.Body)
	next = func() (id, data string) {
		for lines.Scan() {
			switch name, value, _ := strings.Cut(lines.Text(), ": "); name {
			case "id":
				id = value
			case "data":
				return id, value
			}
		}
		s.Fatalf("the feed ended: %s, %v", response.Status, lines.Err())
		return "", ""
	}
	next()
	return next
}

func TestACursorOfAnEarlierFeedIsRefusedThoughItsSequencesFit(t *testing.T) {
	s := newSite(t)
	s.join(shopEvents)
	cursor, _ := s.follow("?after=start")()
	must(s.pool.Exec(t.Context(), "ALTER TABLE shop._changes RENAME TO _earlier"))
	must(s.pool.Exec(t.Context(), "CREATE TABLE shop._changes AS TABLE shop._earlier"))
	s.get(http.StatusGone, "/v1/joins/shop/changes?after="+cursor, "another feed")
}

func TestTheFeedStartsAtTheOldestChangeKept(t *testing.T) {
	s := newSite(t)
	s.join(shopEvents)
	var kept string
	err := s.pool.QueryRow(t.Context(), `WITH last AS (SELECT * FROM shop.changes ORDER BY seq DESC LIMIT 1),
		swept AS (DELETE FROM shop._changes WHERE (_part, seq) <> (SELECT partition, seq FROM last))
		SELECT to_json(last)::text FROM last`).Scan(&kept)
	_, data := s.follow("?after=start")()
	testenv.Contains(s, data, must(kept, err))
}

func TestTheFeedResumesWithoutGapOrRepeatUntilItsCursorExpires(t *testing.T) {
	s := newSite(t)
	live := s.follow("")
	s.join(shopEvents)
	rows, _ := s.pool.Query(t.Context(), "SELECT replace(to_json(c)::text, ' ', '') FROM (TABLE shop.changes OFFSET 0) c")
	want := must(pgx.CollectRows(rows, pgx.RowTo[string]))
	slices.Sort(want)

	var followed, resumed []string
	cursor := ""
	for range want {
		_, data := live()
		followed = append(followed, strings.ReplaceAll(data, " ", ""))
		cursor, data = s.follow("?after=start", "Last-Event-ID: "+cursor)()
		resumed = append(resumed, strings.ReplaceAll(data, " ", ""))
	}
	slices.Sort(followed)
	slices.Sort(resumed)
	if len(want) < 6 || !slices.Equal(followed, want) || !slices.Equal(resumed, want) {
		t.Errorf("following gave %s and resuming gave %s, want %s", followed, resumed, want)
	}

	const feed = "/v1/joins/shop/changes?after="
	s.get(http.StatusBadRequest, feed+"soon")
	s.get(http.StatusGone, feed+"0", "another feed")
	id, _, _ := strings.Cut(cursor, ".")
	s.get(http.StatusGone, feed+id+".999.0", "another feed")
	must(s.pool.Exec(t.Context(), "DELETE FROM shop._changes WHERE seq = 1"))
	s.get(http.StatusGone, feed+id+".0.0", "has expired")
	must(s.pool.Exec(t.Context(), "UPDATE pgjoin._partitions SET feed_seq = feed_seq + 1"))
	_, data := live()
	testenv.Contains(s, data, "has expired")

	for range mostFeeds + 1 {
		response := s.open("GET "+feed, "")
		defer response.Body.Close()
		if response.StatusCode == http.StatusTooManyRequests {
			return
		}
	}
	t.Error("no client was turned away")
}
