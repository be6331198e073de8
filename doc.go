// Package pgjoin runs pgjoin inside a Go program: it keeps a SQL query over NATS JetStream events current in PostgreSQL.
//
// This program creates the joins of a definition, publishes an order, and prints each change of the results:
//
//	package main
//
//	import (
//		"context"
//		"fmt"
//		"log"
//		"os"
//		"os/signal"
//
//		"github.com/jackc/pgx/v5/pgxpool"
//		"github.com/nats-io/nats.go"
//		"github.com/nats-io/nats.go/jetstream"
//
//		"github.com/pgjoin/pgjoin"
//	)
//
//	const joins = `
//	events:
//	  orders: {id: order_id, fields: {order_id: text, customer: text, total: numeric}}
//	joins:
//	  spending:
//	    query: select customer, sum(total) as spent from orders group by customer
//	    changes: true
//	`
//
//	func main() {
//		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
//		defer stop()
//		pool := must(pgxpool.New(ctx, os.Getenv("DATABASE_URL")))
//		js := must(jetstream.New(must(nats.Connect(os.Getenv("NATS_URL")))))
//
//		def := must(pgjoin.Parse("joins.yaml", []byte(joins)))
//		must(def.Generate("migrations", pgjoin.GenerateOptions{}))
//		must(pgjoin.Migrate(ctx, pool, os.DirFS("migrations")))
//
//		publisher := must(pgjoin.NewPublisher(js, def))
//		must(publisher.Publish(ctx, "orders", map[string]any{"order_id": "o1", "customer": "ann", "total": 120}))
//
//		go func() {
//			check(pgjoin.Follow(ctx, pool, "spending", "", func(change pgjoin.Change) error {
//				_, err := fmt.Printf("%+d %s\n", change.Diff, change.Fields)
//				return err
//			}))
//		}()
//		check(pgjoin.NewWorker(pool, js, pgjoin.WorkerOptions{}).Run(ctx))
//	}
//
//	func must[T any](value T, err error) T {
//		check(err)
//		return value
//	}
//
//	func check(err error) {
//		if err != nil {
//			log.Fatal(err)
//		}
//	}
//
// The results are also the view spending.results, which any SQL client can read.
//
// [Load] or [Parse] checks a definition, and [Definition.Generate] turns it into migrations, which [Migrate] applies. A [Worker] applies
// the events, a [Publisher] sends them, and [Follow] reads the changes of the results from a saved [Position]. Each does what the
// pgjoin command does, so you can embed some and leave the rest to the command.
//
// To test a definition, use package [github.com/pgjoin/pgjoin/pgjointest].
package pgjoin
