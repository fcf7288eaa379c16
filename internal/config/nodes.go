package config

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strings"
	"time"
)

// Nodes shares a live observation's lanes among several machines.
type Nodes struct {
	Shares int           `key:"shares" min:"0" max:"256"` // 0: one run takes all lanes
	Lease  time.Duration `key:"lease" default:"5s" min:"1s" max:"10m"`
	Lead   time.Duration `key:"lead" default:"2s" min:"100ms" max:"10m"` // data time from a command until its effect
}

// ownKey matches the keys that describe a machine, and leave the products alone.
var ownKey = regexp.MustCompile(`^(backend|devices?|threads|retries|on_gpu_loss|standby|block_deadline|bundle_limit_mb|` +
	`queue_depth|input\.(interface|buffer|receive_buffer_mb)|output\.queue_mb|http|control|simulate)($|[.\[])`)

// Digest has a hash for each key that nodes must agree on. A list counts as one key, and a file by its content.
func (c *Config) Digest() (digest map[string]string, err error) {
	texts := map[string][]byte{}
	walk(reflect.ValueOf(c), "", "", func(key string, tag reflect.StructTag, v reflect.Value) {
		if ownKey.MatchString(key) || err != nil {
			return
		}
		text, _ := encodeScalar(v) // what was loaded can be written
		if tag.Get("path") == "file" && v.String() != "" {
			if text, err = hashOf(v.String()); err != nil {
				err = c.Errorf(key, "%w", err)
			}
		}
		group, _, _ := strings.Cut(key, "[")
		texts[group] = fmt.Appendf(texts[group], "%s: %s\n", key, text)
	})
	digest = map[string]string{}
	for group, text := range texts {
		digest[group] = fmt.Sprintf("%.8x", sha256.Sum256(text))
	}
	return digest, err
}

func hashOf(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}
