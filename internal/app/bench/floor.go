package bench

import (
	"cmp"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// The floor is the least that a durable consumer can do: read, decode and append. It joins nothing, keeps no
// position and uses none of the worker's code, so it shows what the machine allows.
const (
	floorPartitions = 8
	floorBatchSize  = 1000
	floorPrefetch   = 8 * floorBatchSize
)

// floor is the tables for one sort of backlog, which hold all the fields of its events.
type floor struct {
	tables string
	// count gives the number of their rows, as `rows`.
	count    string
	newBatch func() floorBatch
}

// floorBatch holds one partition's rows of all the tables.
type floorBatch interface {
	// add decodes a message, and adds it to the batch that its key picks.
	add(subject string, body []byte, pick func(key uint64) floorBatch) error
	queue(*pgx.Batch)
}

// runFloor appends a whole backlog to the floor's tables. The pool needs a connection for each partition.
func runFloor(ctx context.Context, js jetstream.JetStream, pool *pgxpool.Pool, f floor, b backlog) error {
	group, ctx := errgroup.WithContext(ctx)
	var queues [floorPartitions]chan floorBatch
	for i := range queues {
		// The reader fills the next batches while this partition writes.
		queues[i] = make(chan floorBatch, 2)
		group.Go(func() error {
			for batch := range queues[i] {
				// One round trip and one commit, since a pgx batch is an implicit transaction.
				var statements pgx.Batch
				batch.queue(&statements)
				if err := pool.SendBatch(ctx, &statements).Close(); err != nil {
					return fmt.Errorf("append a batch: %w", err)
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		err := readFloor(ctx, js, f, b, func(partition int, batch floorBatch) {
			select {
			case queues[partition] <- batch:
			case <-ctx.Done():
			}
		})
		for _, queue := range queues {
			close(queue)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return fmt.Errorf("run the floor: %w", err)
	}
	return nil
}

// readFloor decodes the backlog and hands on each partition's batches.
func readFloor(ctx context.Context, js jetstream.JetStream, f floor, b backlog, handOn func(int, floorBatch)) error {
	messages, err := b.follow(ctx, js)
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	var batches [floorPartitions]floorBatch
	var sizes [floorPartitions]int
	for i := range batches {
		batches[i] = f.newBatch()
	}
	var partition int
	pick := func(key uint64) floorBatch {
		partition = int(key % floorPartitions)
		return batches[partition]
	}
	for read := range b.events {
		message, err := messages.Next()
		if err != nil {
			return fmt.Errorf("read message %d of stream %s: %w", read+1, b.stream, cmp.Or(ctx.Err(), err))
		}
		if err := batches[0].add(message.Subject(), message.Data(), pick); err != nil {
			return fmt.Errorf("decode message %d of stream %s: %w", read+1, b.stream, err)
		}
		if sizes[partition]++; sizes[partition] == floorBatchSize {
			handOn(partition, batches[partition])
			batches[partition], sizes[partition] = f.newBatch(), 0
		}
	}
	for partition, batch := range batches {
		handOn(partition, batch)
	}
	return nil
}
