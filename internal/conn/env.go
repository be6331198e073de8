package conn

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/nats-io/nats.go"
)

// FromEnv turns the credential and TLS variables of the `nats` tool into options. NATS_URL is left to the caller.
func FromEnv() ([]nats.Option, error) {
	for _, name := range []string{"NATS_CREDS", "NATS_NKEY", "NATS_CERT", "NATS_KEY", "NATS_CA"} {
		if err := checkFile(name); err != nil {
			return nil, err
		}
	}
	auth, err := authFromEnv()
	if err != nil {
		return nil, err
	}
	tls, err := tlsFromEnv()
	if err != nil {
		return nil, err
	}
	return append(auth, tls...), nil
}

// checkFile never quotes the value: people paste the secret itself where its path belongs.
func checkFile(variable string) error {
	path := os.Getenv(variable)
	if path == "" {
		return nil
	}
	_, err := os.Stat(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s must be the path of a file: %w", variable, pathErr.Err)
	}
	return err
}

func authFromEnv() ([]nats.Option, error) {
	var opts []nats.Option
	user, password, token := os.Getenv("NATS_USER"), os.Getenv("NATS_PASSWORD"), os.Getenv("NATS_TOKEN")
	switch {
	case user != "" && password != "":
		opts = append(opts, nats.UserInfo(user, password))
	case password != "":
		return nil, errors.New("NATS_PASSWORD is set without NATS_USER")
	case token == "":
		// The nats tool takes a user without a password for a token.
		token = user
	}
	if token != "" {
		opts = append(opts, nats.Token(token))
	}

	if creds := os.Getenv("NATS_CREDS"); creds != "" {
		opts = append(opts, nats.UserCredentials(creds))
	} else if seed := os.Getenv("NATS_NKEY"); seed != "" {
		opt, err := nats.NkeyOptionFromSeed(seed)
		if err != nil {
			return nil, fmt.Errorf("NATS_NKEY: %w", err)
		}
		opts = append(opts, opt)
	}
	return opts, nil
}

func tlsFromEnv() ([]nats.Option, error) {
	var opts []nats.Option
	cert, key := os.Getenv("NATS_CERT"), os.Getenv("NATS_KEY")
	if (cert == "") != (key == "") {
		return nil, errors.New("NATS_CERT and NATS_KEY go together: set both or neither")
	}
	if cert != "" {
		opts = append(opts, nats.ClientCert(cert, key))
	}
	if ca := os.Getenv("NATS_CA"); ca != "" {
		opts = append(opts, nats.RootCAs(ca))
	}
	return opts, nil
}
