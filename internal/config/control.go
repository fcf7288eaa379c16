package config

import (
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Control says which NATS server a live run uses, and how it logs in. Only NATS can hold a secret.
type Control struct {
	Listen       string  `key:"listen"` // of the embedded server; empty: a free port on loopback
	NATS         Servers `key:"nats"`   // empty: the embedded server
	Creds        string  `key:"creds" path:"file"`
	NKey         string  `key:"nkey" path:"file"`
	User         string  `key:"user"`
	PasswordFile string  `key:"password_file" path:"file"`
	TokenFile    string  `key:"token_file" path:"file"`
	TLS          TLS     `key:"tls"`
	SecretFile   string  `key:"secret_file" path:"file"`
	StreamMB     int     `key:"stream_mb" min:"0" max:"1000000"` // 0: a size that suits the server
}

// TLS names the PEM files of a client.
type TLS struct {
	CA          string `key:"ca" path:"file"`
	Certificate string `key:"certificate" path:"file"`
	Key         string `key:"key" path:"file"`
}

// Servers is NATS URLs, separated by commas. Printing or marshalling it leaves out their passwords and tokens.
type Servers string

// URLs parses the list. Its errors quote nothing, since any part of a broken URL may be a password.
func (s Servers) URLs() (urls []*url.URL, err error) {
	if strings.TrimSpace(string(s)) == "" {
		return nil, nil
	}
	for text := range strings.SplitSeq(string(s), ",") {
		if text = strings.TrimSpace(text); !urlScheme.MatchString(text) {
			text = "nats://" + text
		}
		u, err := url.Parse(text)
		// A comma in a password cuts it off from its @, and would pass its start off as a host.
		if err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls"}, u.Scheme) ||
			strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" || !validPort(u.Port()) ||
			u.User != nil && len(urls) > 0 && (urls[0].User == nil || urls[0].User.String() != u.User.String()) {
			return nil, errors.New("is not nats://HOST:PORT or tls://HOST:PORT, or several with commas and one " +
				"login; in a password or token, write punctuation as in %2F")
		}
		urls = append(urls, u)
	}
	return urls, nil
}

func validPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return text == "" || err == nil
}

func (s Servers) String() string {
	urls, _ := s.URLs()
	var public []string
	for _, u := range urls {
		public = append(public, u.Scheme+"://"+u.Host)
	}
	return strings.Join(public, ",")
}

// MarshalText keeps secrets out of a stored config.
func (s Servers) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText checks the URLs.
func (s *Servers) UnmarshalText(text []byte) error {
	*s = Servers(strings.TrimSpace(string(text)))
	_, err := s.URLs()
	return err
}

var (
	urlLogin  = regexp.MustCompile(`(?s)(://).*@`)
	secretSet = regexp.MustCompile(`(?is)^(\s*control[\w.]*[=: ]|[\w.]*nats[\w.]*[=: ]).*@`)
	secretKey = regexp.MustCompile(`(?is)((?:password|(?:\b|_)pass|token|secret)["']?\s*[=:]).*`)
)

// hideLogin takes passwords and tokens out of text that a message repeats, even where their key is misspelt.
func hideLogin(text string) string {
	text = secretSet.ReplaceAllString(text, "${1}***@")
	return secretKey.ReplaceAllString(urlLogin.ReplaceAllString(text, "${1}***@"), "${1}***")
}

func (c *Config) checkControl() error {
	k := c.Control
	_, port, err := net.SplitHostPort(k.Listen)
	switch {
	case k.Listen != "" && (err != nil || port == "" || !validPort(port) || strings.Contains(k.Listen, "@")):
		return c.Errorf("control.listen", "is not HOST:PORT, as in 127.0.0.1:4222")
	case k.Listen != "" && k.NATS != "":
		return c.Errorf("control.listen", "is for the embedded server, which control.nats replaces; keep one")
	case (k.TLS.Certificate == "") != (k.TLS.Key == ""):
		return c.Errorf("control.tls", "needs both a certificate and its key")
	case k.Creds != "" && k.NKey != "":
		return c.Errorf("control.nkey", "give either this or control.creds")
	case k.NATS == "" && (k.Creds+k.NKey+k.User+k.PasswordFile+k.TokenFile != "" || k.TLS != TLS{}):
		return c.Errorf("control", "has a login or TLS for an outside server, but no server; add control.nats")
	}
	return nil
}

// ParseDuration reads the duration of a flag as a config's is read.
func ParseDuration(text string) (time.Duration, error) { return parseDuration(strings.TrimSpace(text)) }

// ParseTime reads the time of a command as a config's is read.
func ParseTime(text string) (time.Time, error) { return parseTime(strings.TrimSpace(text)) }
