package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// errCodeNoTier is the answer of an account that does not allow the number of replicas asked for.
const errCodeNoTier jetstream.ErrorCode = 10120

func hasCode(err error, code jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == code
}

// CreateConsumer makes a passing pull consumer that takes no acknowledgements, within the limits of the stream and its
// account. The config needs an InactiveThreshold.
func CreateConsumer(ctx context.Context, stream jetstream.Stream, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	of := stream.CachedInfo().Config
	config.AckPolicy, config.MemoryStorage, config.Replicas = jetstream.AckNonePolicy, true, 1
	config.InactiveThreshold = min(config.InactiveThreshold, cmp.Or(of.ConsumerLimits.InactiveThreshold, config.InactiveThreshold))
	// Otherwise it inherits the stream's limit, which NATS refuses if the server's or the account's is lower.
	config.MaxAckPending = -1
	consumer, err := stream.CreateConsumer(ctx, config)
	if hasCode(err, errCodeNoTier) {
		config.Replicas = of.Replicas
		consumer, err = stream.CreateConsumer(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("create a consumer of stream %s: %w", of.Name, err)
	}
	return consumer, nil
}

// BatchSize lowers the messages in one pull request to what the server allows. The limits on a request's bytes and
// expiry need no such care, since only a consumer's creator can set them.
func BatchSize(consumer jetstream.Consumer, wanted int) int {
	return min(wanted, cmp.Or(consumer.CachedInfo().Config.MaxRequestBatch, wanted))
}
