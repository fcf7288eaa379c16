package config

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"
	"unicode"
)

// DefaultListen is the default of http.listen.
const DefaultListen = "127.0.0.1:9464"

// HTTP holds the settings of a live run's metrics and status page.
type HTTP struct {
	Listen string `key:"listen" default:"127.0.0.1:9464"`
}

// ListenAddress turns a value of http.listen into HOST:PORT, or into nothing for "off".
// Without a host it means loopback: listening to the network has to be asked for.
func ListenAddress(text string) (string, error) {
	text = cmp.Or(strings.TrimSpace(text), DefaultListen)
	if strings.EqualFold(text, "off") {
		return "", nil
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = "", text
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.ContainsAny(host, "/@") ||
		strings.ContainsFunc(host, unicode.IsSpace) {
		return "", fmt.Errorf("%q is not an address: write HOST:PORT, a port from 0 to 65535, or off", text)
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

func (c *Config) checkHTTP() error {
	if _, err := ListenAddress(c.HTTP.Listen); err != nil {
		return c.Errorf("http.listen", "%v", err)
	}
	return nil
}
