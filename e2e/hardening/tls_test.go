//go:build linux

package hardening

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

// certificate writes a key and a self-signed certificate for loopback, which serves as its own authority.
func (s *site) certificate(name string) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(s.t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testenv.Must(s.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testenv.Must(s.t, err)
	return s.project.Write(name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))),
		s.project.Write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
}

func TestPostgresIsVerifiedOverTLS(t *testing.T) {
	s := newSite(t)
	s.createDatabase("pg_default")
	cert, key := s.certificate("server")
	data, owner := s.serverAccount()
	for _, file := range []string{cert, key} {
		content, err := os.ReadFile(file)
		testenv.Must(t, err)
		target := filepath.Join(data, filepath.Base(file))
		testenv.Must(t, os.WriteFile(target, content, 0o600))
		testenv.Must(t, os.Chown(target, int(owner.Uid), int(owner.Gid)))
	}
	s.admin.Exec("ALTER SYSTEM SET ssl = on")
	s.admin.Exec("SELECT pg_reload_conf()")
	s.await(1, "SELECT current_setting('ssl')::boolean::integer")

	trusting := strings.Replace(s.databaseURL(s.port), "disable", "verify-full&sslrootcert=", 1)
	s.project.Setenv("DATABASE_URL=" + trusting + cert)
	s.install()
	s.start("worker")
	s.publishOrders(50)
	s.awaitOrders()
	s.expect(1, "SELECT bool_and(ssl)::integer FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = current_database()")

	stranger, _ := s.certificate("stranger")
	for _, command := range [][]string{{"worker", "--wait", "1s"}, {"status"}, {"migrate", "up"}} {
		s.startWith([]string{"DATABASE_URL=" + trusting + stranger}, command...).failsWith("certificate")
	}
}

// natsLogin sets a server up for one way to log in. It gives the option that the test logs in with, and environments
// that the server must accept and refuse.
type natsLogin func(s *site, opts *server.Options) (client nats.Option, right, wrong []string)

var natsLogins = map[string]natsLogin{
	"password": func(_ *site, opts *server.Options) (nats.Option, []string, []string) {
		opts.Username, opts.Password = "app", secret
		return nats.UserInfo("app", secret),
			[]string{"NATS_USER=app", "NATS_PASSWORD=" + secret}, []string{"NATS_USER=app", "NATS_PASSWORD=not" + secret}
	},
	"token": func(_ *site, opts *server.Options) (nats.Option, []string, []string) {
		opts.Authorization = secret
		return nats.Token(secret), []string{"NATS_TOKEN=" + secret}, []string{"NATS_TOKEN=not" + secret}
	},
	"nkey": func(s *site, opts *server.Options) (nats.Option, []string, []string) {
		user, stranger := s.newKey(nkeys.PrefixByteUser), s.newKey(nkeys.PrefixByteUser)
		opts.Nkeys = []*server.NkeyUser{{Nkey: user.public}}
		return nats.Nkey(user.public, user.pair.Sign),
			[]string{"NATS_NKEY=" + s.project.Write("user.nk", user.seed)}, []string{"NATS_NKEY=" + s.project.Write("stranger.nk", stranger.seed)}
	},
	"creds": func(s *site, opts *server.Options) (nats.Option, []string, []string) {
		operator := s.newKey(nkeys.PrefixByteOperator)
		system, account := s.newKey(nkeys.PrefixByteAccount), s.newKey(nkeys.PrefixByteAccount)
		claims := jwt.NewAccountClaims(account.public)
		claims.Limits.DiskStorage, claims.Limits.MemoryStorage = jwt.NoLimit, jwt.NoLimit
		resolver := &server.MemAccResolver{}
		testenv.Must(s.t, resolver.Store(account.public, s.sign(claims, operator)))
		testenv.Must(s.t, resolver.Store(system.public, s.sign(jwt.NewAccountClaims(system.public), operator)))
		opts.TrustedKeys, opts.AccountResolver, opts.SystemAccount = []string{operator.public}, resolver, system.public
		right, wrong := s.credentialsFrom(account), s.credentialsFrom(s.newKey(nkeys.PrefixByteAccount))
		return nats.UserCredentials(right), []string{"NATS_CREDS=" + right}, []string{"NATS_CREDS=" + wrong}
	},
}

type nkey struct {
	pair         nkeys.KeyPair
	public, seed string
}

func (s *site) newKey(kind nkeys.PrefixByte) nkey {
	pair, err := nkeys.CreatePair(kind)
	testenv.Must(s.t, err)
	public, err := pair.PublicKey()
	testenv.Must(s.t, err)
	seed, err := pair.Seed()
	testenv.Must(s.t, err)
	return nkey{pair, public, string(seed)}
}

func (s *site) sign(claims jwt.Claims, issuer nkey) string {
	token, err := claims.Encode(issuer.pair)
	testenv.Must(s.t, err)
	return token
}

func (s *site) credentialsFrom(account nkey) (path string) {
	user := s.newKey(nkeys.PrefixByteUser)
	content, err := jwt.FormatUserConfig(s.sign(jwt.NewUserClaims(user.public), account), []byte(user.seed))
	testenv.Must(s.t, err)
	return s.project.Write(user.public+".creds", string(content))
}

func TestNATSTakesEveryLoginOverMutualTLS(t *testing.T) {
	for name, login := range natsLogins {
		t.Run(name, func(t *testing.T) {
			s := installedSite(t)
			serverCert, serverKey := s.certificate("server")
			clientCert, clientKey := s.certificate("client")
			config, err := server.GenTLSConfig(&server.TLSConfigOpts{CertFile: serverCert, KeyFile: serverKey, CaFile: clientCert, Verify: true})
			testenv.Must(t, err)
			opts := &server.Options{
				Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
				TLSConfig: config, TLSVerify: true, TLSTimeout: 30, AuthTimeout: 30,
			}
			client, right, wrong := login(s, opts)
			broker, err := server.NewServer(opts)
			testenv.Must(t, err)
			broker.Start()
			t.Cleanup(func() { broker.Shutdown(); broker.WaitForShutdown() })
			testenv.Await(t, "NATS is up", func() bool { return broker.ReadyForConnections(time.Second) })
			s.useNATS(fmt.Sprint("tls://", broker.Addr()), client, nats.RootCAs(serverCert), nats.ClientCert(clientCert, clientKey))
			s.project.Setenv("NATS_CA="+serverCert, "NATS_CERT="+clientCert, "NATS_KEY="+clientKey)

			s.startWith(wrong, "worker", "--drain").failsWith("Authorization Violation")
			s.project.Setenv(right...)
			s.startWith([]string{"NATS_CA=" + clientCert}, "worker", "--drain").failsWith("certificate")
			s.publishOrders(20)
			s.run("publish", "visit="+s.project.Write("visits.jsonl", `{"visit_id":1}`+"\n"))
			s.run("worker", "--drain")
			s.awaitOrders()
			s.expect(1, "SELECT applied FROM pgjoin.ledger WHERE join_name = 'clicks'")
		})
	}
}
