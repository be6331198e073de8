package streams

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func newKey(t *testing.T, role nkeys.PrefixByte) (pair nkeys.KeyPair, public string) {
	pair, err := nkeys.CreatePair(role)
	testenv.Must(t, err)
	public, err = pair.PublicKey()
	testenv.Must(t, err)
	return pair, public
}

// hostedAccount sets servers up for an account with limits by replicas, which only an operator can give, and returns
// the path of its user's credentials.
func hostedAccount(t *testing.T, limits jwt.JetStreamTieredLimits) (configure func(*server.Options), creds string) {
	operator, operatorID := newKey(t, nkeys.PrefixByteOperator)
	account, accountID := newKey(t, nkeys.PrefixByteAccount)
	user, userID := newKey(t, nkeys.PrefixByteUser)
	_, systemID := newKey(t, nkeys.PrefixByteAccount)
	hosted, resolver := jwt.NewAccountClaims(accountID), &server.MemAccResolver{}
	hosted.Limits.JetStreamTieredLimits = limits
	for _, claims := range []*jwt.AccountClaims{hosted, jwt.NewAccountClaims(systemID)} {
		token, err := claims.Encode(operator)
		testenv.Must(t, err)
		testenv.Must(t, resolver.Store(claims.Subject, token))
	}
	token, err := jwt.NewUserClaims(userID).Encode(account)
	testenv.Must(t, err)
	seed, err := user.Seed()
	testenv.Must(t, err)
	text, err := jwt.FormatUserConfig(token, seed)
	testenv.Must(t, err)
	creds = filepath.Join(t.TempDir(), "user.creds")
	testenv.Must(t, os.WriteFile(creds, text, 0o600))
	return func(o *server.Options) {
		o.TrustedKeys, o.AccountResolver, o.SystemAccount = []string{operatorID}, resolver, systemID
	}, creds
}

func TestCommandsWorkInAnAccountThatDemandsThreeReplicasAndASize(t *testing.T) {
	t.Parallel()
	configure, creds := hostedAccount(t, jwt.JetStreamTieredLimits{
		"R3": {DiskStorage: 64 << 20, Streams: -1, Consumer: -1, MaxBytesRequired: true},
	})
	nodes := startNodes(t, 3, configure)
	s := newSite(t, urlOf(nodes), siteYAML, nats.UserCredentials(creds))
	s.Setenv("NATS_CREDS=" + creds)
	testenv.Await(t, "the cluster has a leader", func() bool {
		return slices.ContainsFunc(nodes, func(n *node) bool { return len(n.server.JetStreamClusterPeers()) == len(nodes) })
	})
	s.tour(nil)
	stream, err := s.js.Stream(t.Context(), "PGJOIN")
	testenv.Must(t, err)
	if c := stream.CachedInfo().Config; c.Replicas != 3 || c.MaxBytes != 32<<20 || c.Discard != jetstream.DiscardNew {
		t.Errorf("the stream is %+v", c)
	}
}
