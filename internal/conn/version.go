package conn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrUnsafeServer means that the server is known to skip some of a consumer's messages.
var ErrUnsafeServer = errors.New("upgrade to nats-server 2.10.14 or later")

// atLeast is false for a version that cannot be read.
func atLeast(version string, least ...int) bool {
	has := make([]int, 3)
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &has[0], &has[1], &has[2])
	return slices.Compare(has, least) >= 0
}

// checkVersion refuses a server without subject transforms and the time in a stream's info.
func checkVersion(version string) error {
	if !atLeast(version, 2, 10) {
		return fmt.Errorf("the server is version %q; %w", version, ErrUnsafeServer)
	}
	return nil
}

// CheckConsumer refuses a consumer with several filters on a server before 2.10.14. That looks for each filter's next
// message in turn, and so skips one that is stored between two looks. With one filter or none it is sound.
func CheckConsumer(ctx context.Context, conn *nats.Conn, stream jetstream.Stream, consumer jetstream.Consumer) error {
	info := consumer.CachedInfo()
	if len(info.Config.FilterSubjects) < 2 {
		return nil
	}
	if version := hostVersion(ctx, conn, stream.CachedInfo(), info); !atLeast(version, 2, 10, 14) {
		return fmt.Errorf("stream %s is on NATS %s, which loses messages that are read by several subject filters, "+
			"as split lanes and lists of subjects are; %w", info.Stream, version, ErrUnsafeServer)
	}
	return nil
}

// hostVersion gives the version of the server that runs a consumer, or else of the one that is connected.
func hostVersion(ctx context.Context, conn *nats.Conn, stream *jetstream.StreamInfo, info *jetstream.ConsumerInfo) string {
	// Servers say so from 2.11.
	if version := info.Config.Metadata["_nats.ver"]; version != "" {
		return version
	}
	// A server that is in no cluster, such as a leaf node's hub, names itself only for a stream.
	if host := cmp.Or(info.Cluster, stream.Cluster); host != nil && host.Leader != "" && host.Leader != conn.ConnectedServerName() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		// Any account may ask a server about its own connections, and the answer starts with the server's version.
		var answer struct{ Server struct{ Name, Ver string } }
		msg, err := conn.RequestWithContext(ctx, "$SYS.REQ.ACCOUNT.PING.CONNZ", fmt.Appendf(nil, `{"server_name":%q,"limit":1}`, host.Leader))
		if err == nil && json.Unmarshal(msg.Data, &answer) == nil && answer.Server.Name == host.Leader {
			return answer.Server.Ver
		}
	}
	return conn.ConnectedServerVersion()
}
