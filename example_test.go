package pgjoin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pgjoin/pgjoin"
)

// The examples that need servers take these from the program round them.
var (
	ctx       context.Context
	pool      *pgxpool.Pool
	js        jetstream.JetStream
	worker    *pgjoin.Worker
	publisher *pgjoin.Publisher
)

var def, _ = pgjoin.Load("examples/order_to_cash/joins.yaml")

func ExampleLoad() {
	def, err := pgjoin.Load("examples/order_to_cash/joins.yaml")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(def.Events(), def.Joins())
	// Output: [orders payments refunds shipments] [order_status]
}

func ExampleParse() {
	_, err := pgjoin.Parse("joins.yaml", []byte(`
events:
  orders: {fields: {total: numeric}}
joins:
  revenue: {query: select sum(totl) from orders}`))
	fmt.Println(err)
	// Output: joins.yaml:5:31: joins.revenue.query: there is no column "totl"; did you mean total?
}

func ExampleDefinition_Events() {
	fmt.Println(def.Events())
	// Output: [orders payments refunds shipments]
}

func ExampleDefinition_Joins() {
	for _, join := range def.Joins() {
		fmt.Printf("SELECT * FROM %s.results\n", join)
	}
	// Output: SELECT * FROM order_status.results
}

func ExampleDefinition_Plan() {
	summary, _, _ := strings.Cut(def.Plan(), "\n")
	fmt.Println(summary)
	// Output: order_status: 3 steps in 8 partitions
}

func ExampleDefinition_CheckEvent() {
	err := def.CheckEvent("orders", map[string]any{"order_id": "o1", "total": "twelve"})
	if rejection, ok := errors.AsType[pgjoin.Rejection](err); ok {
		fmt.Println(rejection.Reason, rejection.Field)
	}
	fmt.Println(def.CheckEvent("orders", `{"order_id": "o1", "total": 12}`))
	// Output:
	// invalid total
	// <nil>
}

func ExampleRejection_Error() {
	fmt.Println(def.CheckEvent("payments", `{"amount": 12}`))
	// Output: order_status rejects the event: no_key: payment_id: the id field payment_id is missing
}

func ExampleDefinition_Generate() {
	dir, err := os.MkdirTemp("", "migrations")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	generated, err := def.Generate(dir, pgjoin.GenerateOptions{})
	for _, path := range generated.Written {
		fmt.Println(filepath.Base(path))
	}
	fmt.Println(err)
	// Output:
	// 0001_create_order_status.up.sql
	// 0001_create_order_status.down.sql
	// <nil>
}

func ExampleDefinition_CheckMigrations() {
	def, err := pgjoin.Load("examples/orders/joins.yaml")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(def.CheckMigrations("examples/orders/migrations"))
	// Output: <nil>
}

func ExampleMigrate() {
	applied, err := pgjoin.Migrate(ctx, pool, os.DirFS("migrations"))
	if err != nil && !errors.Is(err, pgjoin.ErrDatabaseAhead) {
		log.Fatal(err)
	}
	log.Println("applied", applied)
}

func ExampleNewWorker() {
	worker := pgjoin.NewWorker(pool, js, pgjoin.WorkerOptions{ID: os.Getenv("POD_NAME")})
	if err := worker.Run(ctx); err != nil {
		log.Fatal(err)
	}
}

func ExampleWorker_Run() {
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- worker.Run(ctx) }()

	// At shutdown, wait for the worker before closing its pool.
	stop()
	if err := <-stopped; err != nil {
		log.Print(err)
	}
	pool.Close()
}

func ExampleWorker_Drain() {
	if err := worker.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	var unpaid int
	err := pool.QueryRow(ctx, "SELECT count(*) FROM order_status.results WHERE paid IS NULL").Scan(&unpaid)
	log.Println(unpaid, err)
}

func ExampleWorker_Ready() {
	http.HandleFunc("/readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := worker.Ready(r.Context()); err != nil {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
		}
	})
}

func ExampleNewPublisher() {
	publisher, err := pgjoin.NewPublisher(js, def)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := publisher.Publish(ctx, "orders", `{"order_id": "o1", "total": 120.00}`); err != nil {
		log.Fatal(err)
	}
}

func ExamplePublisher_Publish() {
	type Order struct {
		ID    string `json:"order_id"`
		Total string `json:"total"`
	}
	receipt, err := publisher.Publish(ctx, "orders", Order{"o1", "120.00"}, Order{"o2", "35.50"})
	if err != nil {
		log.Fatal(err)
	}
	for _, rejection := range receipt.Rejected {
		log.Printf("order %d will be a dead letter: %v", rejection.Index, rejection)
	}
}

func ExamplePublisher_PublishOnce() {
	// A shipment has no id in the definition, so a second message would be a second row.
	var err error
	for range 3 {
		if _, err = publisher.PublishOnce(ctx, "parcel-17", "shipments", `{"order_id": "o1", "shipped_on": "2025-03-04"}`); err == nil {
			return
		}
	}
	log.Fatal(err)
}

func ExamplePublisher_Delete() {
	if _, err := publisher.Delete(ctx, "payments", map[string]string{"payment_id": "p1"}); err != nil {
		log.Fatal(err)
	}
}

// Each change is recorded exactly once, because its effect and its position commit together.
func ExampleFollow() {
	var saved pgjoin.Position
	if err := pool.QueryRow(ctx, "SELECT position FROM alert_progress").Scan(&saved); err != nil {
		log.Fatal(err)
	}
	err := pgjoin.Follow(ctx, pool, "overdue", saved, func(change pgjoin.Change) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, "INSERT INTO alerts VALUES ($1, $2)", change.Diff, change.Fields); err != nil {
				return err
			}
			_, err := tx.Exec(ctx, "UPDATE alert_progress SET position = $1", change.Position)
			return err
		})
	})
	if err != nil {
		log.Fatal(err)
	}
}

// The count starts from the results as they are, and misses no later change.
func ExampleCurrentPosition() {
	var overdue int
	var position pgjoin.Position
	err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) (err error) {
		if position, err = pgjoin.CurrentPosition(ctx, tx, "overdue"); err != nil {
			return err
		}
		return tx.QueryRow(ctx, "SELECT count(*) FROM overdue.results").Scan(&overdue)
	})
	if err == nil {
		err = pgjoin.Follow(ctx, pool, "overdue", position, func(change pgjoin.Change) error {
			overdue += change.Diff
			log.Println(overdue, "orders are overdue")
			return nil
		})
	}
	if err != nil {
		log.Fatal(err)
	}
}
