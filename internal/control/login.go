package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/skyledger/skyledger/internal/config"
)

const (
	connectTimeout = 2 * time.Second
	pingInterval   = 2 * time.Second // a silent server is given up after three
	minSecretBytes = 16
)

// login is all that it takes to connect to a server.
type login struct {
	Servers     string `json:"servers"` // free of secrets
	User        string `json:"user,omitempty"`
	Password    string `json:"password,omitempty"`
	Token       string `json:"token,omitempty"`
	Creds       string `json:"creds,omitempty"` // this and the rest are paths
	NKey        string `json:"nkey,omitempty"`
	CA          string `json:"ca,omitempty"`
	Certificate string `json:"certificate,omitempty"`
	Key         string `json:"key,omitempty"`
}

// Check reads the files that a config names, so that a missing one is found before a run begins.
func Check(c config.Control) error {
	_, secretErr := siteSecret(c)
	_, loginErr := outsideLogin(c)
	return cmp.Or(secretErr, loginErr)
}

// Secret is the one in control.secret_file, if there is such a file.
func Secret(c config.Control) (string, error) { return siteSecret(c) }

func siteSecret(c config.Control) (string, error) {
	secret, err := readSecret("control.secret_file", c.SecretFile)
	if err == nil && c.SecretFile != "" && len(secret) < minSecretBytes {
		err = fmt.Errorf("control.secret_file: the secret in %q is under %d bytes; make one with: openssl rand -hex 32",
			c.SecretFile, minSecretBytes)
	}
	return secret, err
}

func readSecret(key, path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := config.ReadText(path, 1<<20)
	if err != nil {
		return "", fmt.Errorf("%s: %w", key, err)
	}
	if text = strings.TrimSpace(text); text == "" || strings.ToValidUTF8(text, "") != text {
		return "", fmt.Errorf("%s: %q is empty, or is not UTF-8 text", key, path)
	}
	return text, nil
}

// outsideLogin takes a login from the URL, or else from the config's files, or else from the environment.
func outsideLogin(c config.Control) (login, error) {
	urls, err := c.NATS.URLs()
	if err != nil {
		return login{}, fmt.Errorf("control.nats: %w", err)
	}
	if len(urls) == 0 {
		return login{}, nil
	}
	l := login{
		Servers: c.NATS.String(), User: c.User, Creds: c.Creds, NKey: c.NKey,
		CA: c.TLS.CA, Certificate: c.TLS.Certificate, Key: c.TLS.Key,
	}
	if l.Password, err = readSecret("control.password_file", c.PasswordFile); err != nil {
		return login{}, err
	}
	if l.Token, err = readSecret("control.token_file", c.TokenFile); err != nil {
		return login{}, err
	}
	if user := urls[0].User; user != nil {
		if password, ok := user.Password(); ok {
			l.User, l.Password, l.Token = user.Username(), password, ""
		} else {
			l.User, l.Password, l.Token = "", "", user.Username()
		}
	}
	if l.Creds+l.NKey+l.Token == "" {
		l.User = cmp.Or(l.User, os.Getenv("SKYLEDGER_NATS_USER"))
		l.Password = cmp.Or(l.Password, os.Getenv("SKYLEDGER_NATS_PASSWORD"))
		if l.User == "" {
			l.Token = os.Getenv("SKYLEDGER_NATS_TOKEN")
		}
	}
	if l.Password != "" && l.User == "" {
		return login{}, errors.New("there is a NATS password and no user; set control.user or SKYLEDGER_NATS_USER")
	}
	_, err = l.options()
	return l, err
}

// options reads the files anew, so that a reconnection finds renewed certificates.
func (l login) options() (nats.Options, error) {
	o := nats.GetDefaultOptions()
	o.Name, o.Servers = "skyledger", strings.Split(l.Servers, ",")
	o.User, o.Password, o.Token = l.User, l.Password, l.Token
	o.Timeout, o.PingInterval, o.FlusherTimeout = connectTimeout, pingInterval, connectTimeout
	o.AllowReconnect, o.SkipHostLookup = false, true
	o.AsyncErrorCB = func(*nats.Conn, *nats.Subscription, error) {} // the default prints
	for _, file := range []struct {
		key, path string
		option    nats.Option
	}{
		{"control.creds", l.Creds, nats.UserCredentials(l.Creds)},
		{"control.tls.ca", l.CA, nats.RootCAs(l.CA)},
		{"control.tls.certificate", l.Certificate, nats.ClientCert(l.Certificate, l.Key)},
		{"control.nkey", l.NKey, func(o *nats.Options) error {
			option, err := nats.NkeyOptionFromSeed(l.NKey)
			if err != nil {
				return err
			}
			return option(o)
		}},
	} {
		if file.path == "" {
			continue
		}
		if err := file.option(&o); err != nil {
			return o, fmt.Errorf("%s: cannot use %q: %w", file.key, file.path, err)
		}
	}
	return o, nil
}

// dialer cuts a connection, even in its handshake, when a context ends.
type dialer struct {
	ctx     context.Context
	release func() bool
}

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	d.release()
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(d.ctx, network, address)
	if err == nil {
		d.release = context.AfterFunc(d.ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

// connect makes one connection, which does not come back by itself once it is lost.
func (l login) connect(ctx context.Context, more ...nats.Option) (*nats.Conn, error) {
	o, err := l.options()
	for i := 0; i < len(more) && err == nil; i++ {
		err = more[i](&o)
	}
	if err != nil {
		return nil, err
	}
	d := &dialer{ctx: ctx, release: func() bool { return false }}
	o.CustomDialer = d
	conn, err := o.Connect()
	d.release()
	switch {
	case err == nil:
		return conn, nil
	case strings.Contains(strings.ToLower(err.Error()), "auth") && !strings.Contains(err.Error(), "x509"):
		return nil, fmt.Errorf("the NATS server at %s refused the credentials (%w); check the login", l.Servers, err)
	case strings.Contains(err.Error(), "tls") || errors.Is(err, nats.ErrSecureConnWanted):
		return nil, fmt.Errorf("TLS failed with the NATS server at %s (%w); check control.tls", l.Servers, err)
	default:
		return nil, fmt.Errorf("%w at %s (%w)", ErrUnreachable, l.Servers, err)
	}
}
