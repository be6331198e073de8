package tables

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

const benchRows = 100_000

// newBench has a table of customers that a join reads, and one like it that none does.
func newBench(b *testing.B, rows int) *rig {
	r := newRig(b, fmt.Sprintf(`CREATE TABLE customers (id int PRIMARY KEY, tier text, spent numeric);
		INSERT INTO customers SELECT n, 't' || n %% 1000, n FROM generate_series(1, %d) n;
		CREATE TABLE unread (LIKE customers INCLUDING ALL); INSERT INTO unread SELECT * FROM customers LIMIT %d; ANALYZE`, rows, benchRows))
	r.deploy(strings.Replace(tiers, "partitions: 2, ", "", 1))
	return r
}

// updates counts the single-row transactions that four writers commit in a second.
func (r *rig) updates(writers []testenv.DB, table string) float64 {
	var count atomic.Int64
	var group sync.WaitGroup
	for _, writer := range writers {
		group.Go(func() {
			for start := time.Now(); time.Since(start) < time.Second; count.Add(1) {
				if _, err := writer.Pool.Exec(r.Context(), "UPDATE "+table+" SET spent = spent + 1 WHERE id = $1", 1+rand.IntN(benchRows)); err != nil {
					r.Error(err)
				}
			}
		})
	}
	group.Wait()
	return float64(count.Load())
}

// BenchmarkUpdates gives the rate of updates of a followed table, as a part of that of another table.
func BenchmarkUpdates(b *testing.B) {
	for _, beside := range []string{"trigger", "worker"} {
		b.Run(beside, func(b *testing.B) {
			r := newBench(b, benchRows)
			if r.pgjoin("worker --drain"); beside == "worker" {
				r.Start("worker")
			}
			writers := []testenv.DB{testenv.Session(b, r.URL), testenv.Session(b, r.URL), testenv.Session(b, r.URL), testenv.Session(b, r.URL)}
			var plain, followed float64
			for b.Loop() {
				plain += r.updates(writers, "unread")
				if followed += r.updates(writers, "customers"); beside == "worker" {
					r.Await("SELECT sum(sum) = (SELECT sum(spent) FROM customers) FROM j.results", "t")
				}
			}
			b.ReportMetric(plain/float64(b.N), "plain/s")
			b.ReportMetric(followed/plain, "followed/plain")
		})
	}
}

// BenchmarkLatency times a change from its commit until it shows in the results, beside 500 other updates a second.
func BenchmarkLatency(b *testing.B) {
	r := newBench(b, benchRows)
	r.pgjoin("worker --drain")
	r.Start("worker")
	others, done := testenv.Session(b, r.URL), make(chan struct{})
	var group sync.WaitGroup
	defer group.Wait()
	defer close(done)
	group.Go(func() {
		for tick := time.Tick(2 * time.Millisecond); ; <-tick {
			select {
			case <-done:
				return
			default:
				others.Exec(fmt.Sprint("UPDATE customers SET spent = spent + 1 WHERE id = ", 2+rand.IntN(benchRows-1)))
			}
		}
	})
	var took []time.Duration
	for n := 0; b.Loop(); n++ {
		time.Sleep(rand.N(30 * time.Millisecond))
		r.Exec(fmt.Sprintf("UPDATE customers SET tier = 'probe', spent = %d WHERE id = 1", n))
		start := time.Now()
		for r.Query("SELECT sum FROM j.results WHERE tier = 'probe'") != fmt.Sprint(n) {
			time.Sleep(2 * time.Millisecond)
		}
		took = append(took, time.Since(start))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}

// BenchmarkFirstLoad reads a table of 5 million rows.
func BenchmarkFirstLoad(b *testing.B) {
	const rows = 5_000_000
	r := newBench(b, rows)
	for b.Loop() {
		worker := r.Start("worker")
		for r.Number("SELECT coalesce(sum(count), 0)::int FROM j.results") < rows {
			time.Sleep(time.Second)
		}
		b.ReportMetric(float64(testenv.Megabytes(worker.Cmd.Process.Pid, "VmHWM")), "worker-MB")
	}
	b.ReportMetric(rows/b.Elapsed().Seconds(), "rows/s")
}

// format is a way to send the same payments.
type format struct {
	name, event string
	body        func(id, order string, cents int) []byte
}

func asJSON(id, order string, cents int) []byte {
	return fmt.Appendf(nil, `{"id": %q, "order_id": %q, "cents": %d, "method": "CARD", "memo": "thank you for your order"}`, id, order, cents)
}

var formats = []format{
	{"json", "", asJSON},
	{"protobuf", "protobuf: {file: shop.proto, message: Payment},", func(id, order string, cents int) (body []byte) {
		for n, text := range []string{id, order, "thank you for your order"} {
			body = protowire.AppendString(protowire.AppendTag(body, protowire.Number(n+1), protowire.BytesType), text)
		}
		for n, number := range []int{cents, 1} {
			body = protowire.AppendVarint(protowire.AppendTag(body, protowire.Number(n+4), protowire.VarintType), uint64(number))
		}
		return body
	}},
	{"id_scope", "id_scope: stream,", asJSON},
}

// BenchmarkFormats gives the rate of a join of Protobuf, and of one that looks each id up, as multiples of that of plain JSON.
func BenchmarkFormats(b *testing.B) {
	const payments = 300_000
	took := make([]time.Duration, len(formats))
	for b.Loop() {
		for i, f := range formats {
			r := newRig(b, "")
			r.Write("shop.proto", `syntax = "proto3"; enum Method { CASH = 0; CARD = 1; }
				message Payment { string id = 1; string order_id = 2; string memo = 3; int64 cents = 4; Method method = 5; }`)
			r.deploy(r.withStream() + `
events:
  orders:   {fields: {order_id: text}}
  payments: {` + f.event + ` id: id, fields: {id: text, order_id: text, cents: bigint, method: text}}
joins:
  j: {kind: one_to_many, how: right, left: orders, right: payments, key: order_id}`)
			for n := range payments {
				_, err := r.js.PublishAsync(r.stream+".payments", f.body(fmt.Sprint("p", n), fmt.Sprint("o", n/2), n))
				testenv.Must(b, err)
			}
			<-r.js.PublishAsyncComplete()
			r.Exec("CHECKPOINT")
			start := time.Now()
			r.pgjoin("worker --drain")
			took[i] += time.Since(start)
			r.Expect("SELECT count(*) FROM j.results", fmt.Sprint(payments))
		}
	}
	b.ReportMetric(float64(b.N*payments)/took[0].Seconds(), "json/s")
	for i, f := range formats[1:] {
		b.ReportMetric(took[0].Seconds()/took[i+1].Seconds(), f.name+"/json")
	}
}
