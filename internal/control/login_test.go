package control

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/skyledger/skyledger/internal/config"
)

// selfSigned makes one certificate that is the authority, the server's and the client's.
func selfSigned(t *testing.T) (config.TLS, *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		IPAddresses: []net.IP{{127, 0, 0, 1}},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	certificate := fileOf(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	key := fileOf(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	c, err := server.GenTLSConfig(&server.TLSConfigOpts{
		CertFile: certificate, KeyFile: key, CaFile: certificate, Verify: true,
	})
	must(t, err)
	return config.TLS{CA: certificate, Certificate: certificate, Key: key}, c
}

func newKey(t *testing.T, kind nkeys.PrefixByte) (pair nkeys.KeyPair, public string, seed []byte) {
	pair, err := nkeys.CreatePair(kind)
	must(t, err)
	public, _ = pair.PublicKey()
	seed, _ = pair.Seed()
	return pair, public, seed
}

func TestEveryLoginWorksOverTLSAndAWrongOneIsSaidWithoutItsSecret(t *testing.T) {
	files, serverTLS := selfSigned(t)
	_, user, seed := newKey(t, nkeys.PrefixByteUser)
	password, token := server.Options{Username: "ann", Password: "hunter/2"}, server.Options{Authorization: "hunter2"}
	inFile := config.Control{User: "ann", PasswordFile: fileOf(t, "hunter/2\n")}
	nkey := server.Options{Nkeys: []*server.NkeyUser{{Nkey: user}}}
	for name, c := range map[string]struct {
		server           server.Options
		config           config.Control
		url, env, refuse string
	}{
		"password in URL":   {server: password, url: "ann:hunter%2F2@"},
		"password in file":  {server: password, config: inFile},
		"password in env":   {server: password, config: config.Control{User: "ann"}, env: "PASSWORD=hunter/2"},
		"token in URL":      {server: token, url: "hunter2@"},
		"token in file":     {server: token, config: config.Control{TokenFile: fileOf(t, "hunter2")}},
		"token in env":      {server: token, env: "TOKEN=hunter2"},
		"nkey":              {server: nkey, config: config.Control{NKey: fileOf(t, string(seed))}},
		"wrong password":    {server: password, url: "ann:hunter3@", refuse: "refused the credentials"},
		"unknown authority": {server: token, url: "hunter2@", refuse: "TLS failed"},
	} {
		t.Run(name, func(t *testing.T) {
			if key, value, ok := strings.Cut(c.env, "="); ok {
				t.Setenv("SKYLEDGER_NATS_"+key, value)
			}
			c.server.TLSConfig, c.server.TLSVerify, c.server.TLSTimeout = serverTLS, true, 10
			c.config.NATS = config.Servers("tls://" + c.url + startBroker(t, c.server).Addr().String())
			if c.refuse != "TLS failed" {
				c.config.TLS = files
			}
			f, said := startRun(t, "night", c.config), ""
			if c.refuse == "" {
				f.ask(t, Request{Command: "status"})
				f.caughtUp(t)
			} else {
				said = f.event(t, "nats_lost").Message
				contains(t, said, c.refuse)
			}
			f.finish(t)
			if said = fmt.Sprint(said, f.address, f.log.All()); strings.Contains(said, "hunter") {
				t.Fatal(said)
			}
		})
	}
}

func TestCredsFileLogsInAndControlWorksWithoutJetStream(t *testing.T) {
	t.Parallel()
	operator, operatorID, _ := newKey(t, nkeys.PrefixByteOperator)
	account, accountID, _ := newKey(t, nkeys.PrefixByteAccount)
	_, userID, seed := newKey(t, nkeys.PrefixByteUser)
	accountJWT, err := jwt.NewAccountClaims(accountID).Encode(operator)
	must(t, err)
	userJWT, err := jwt.NewUserClaims(userID).Encode(account)
	must(t, err)
	creds, err := jwt.FormatUserConfig(userJWT, seed)
	must(t, err)
	resolver := &server.MemAccResolver{}
	must(t, resolver.Store(accountID, accountJWT))
	c := startBroker(t, server.Options{TrustedKeys: []string{operatorID}, AccountResolver: resolver}).config()
	c.Creds = fileOf(t, string(creds))
	f := startRun(t, "night", c)
	contains(t, f.event(t, "nats_lost").Message, "check its JetStream")
	f.ask(t, Request{Command: "status"})
}

func TestMissingOrUnfitFilesAreRefusedByTheirKey(t *testing.T) {
	absent := t.TempDir() + "/absent"
	for key, c := range map[string]config.Control{
		"creds": {Creds: absent}, "nkey": {NKey: fileOf(t, "hunter2")}, "password_file": {PasswordFile: absent},
		"token_file": {TokenFile: fileOf(t, "\n")}, "tls.ca": {TLS: config.TLS{CA: absent}},
		"tls.certificate": {TLS: config.TLS{Certificate: absent, Key: absent}},
		"secret_file":     {SecretFile: fileOf(t, "hunter2")},
	} {
		c.NATS = "nats://127.0.0.1:0" // Check connects to nothing
		if text := fmt.Sprint(Check(c)); !strings.HasPrefix(text, "control."+key) || strings.Contains(text, "hunter") {
			t.Errorf("%s: %s", key, text)
		}
	}
}

func TestMuteServerHoldsUpNeitherStartNorClose(t *testing.T) {
	t.Parallel()
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer mute.Close()
	f := startRun(t, "night", config.Control{NATS: config.Servers(mute.Addr().String())})
	f.finish(t)
	<-f.done
	if f.log.FilterMessageSnippet("lacks the end of the ledger").Len() != 1 {
		t.Fatal(f.log.All())
	}
}
