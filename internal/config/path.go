package config

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const udpScheme = "udp://"

var urlScheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+]*://`)

// resolvePath makes a file name absolute, starting from dir, or from the working directory if dir is empty.
func resolvePath(text, dir string, allowUDP bool) (string, error) {
	scheme := urlScheme.FindString(text)
	switch {
	case text == "" || strings.ContainsRune(text, 0):
		return "", errors.New("needs a file name")
	case allowUDP && text == "-":
		return "/dev/stdin", nil
	case allowUDP && strings.EqualFold(scheme, udpScheme):
		address := text[len(scheme):]
		_, port, err := net.SplitHostPort(address)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
			return "", fmt.Errorf("%s is not udp://HOST:PORT, with a port up to 65535", quote(text))
		}
		return udpScheme + address, nil
	case scheme != "":
		return "", fmt.Errorf("cannot read from %s; name a file, or for a live source udp://HOST:PORT", quote(text))
	case strings.HasPrefix(text, "~/"):
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot expand %s: %w", quote(text), err)
		}
		text = home + text[1:]
	case !filepath.IsAbs(text) && dir != "":
		text = dir + "/" + text
	}
	return absolute(text)
}

// absolute is filepath.Abs, except that ".." after a symbolic link leads where the system would go.
func absolute(path string) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return "", fmt.Errorf("finding the working directory: %w", err)
		}
		path = dir + "/" + path
	}
	if i := strings.LastIndex(path, "/../"); i >= 0 {
		if dir, err := filepath.EvalSymlinks(path[:i+3]); err == nil {
			return filepath.Join(dir, path[i+3:]), nil
		}
	}
	return filepath.Clean(path), nil
}
