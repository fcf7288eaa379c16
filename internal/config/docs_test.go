package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func TestKeyReferenceMatchesTheCode(t *testing.T) {
	page, err := os.ReadFile("../../docs/config.md")
	equal(t, err, nil)
	rows := regexp.MustCompile("(?m)^\\| `(.+?)` \\|(.*?)\\|(.*?)\\|").FindAllStringSubmatch(string(page), -1)
	keys := append([]keyInfo{{path: "version"}}, allKeys(reflect.TypeFor[Config](), "")...)
	for i, key := range keys[:min(len(keys), len(rows))] {
		allowed := strings.TrimSpace(rows[i][3])
		switch tag := key.tag; {
		case tag.Get("oneof") != "":
			allowed = strings.ReplaceAll(tag.Get("oneof"), " ", ", ")
		case tag.Get("max") != "":
			allowed = tag.Get("min") + " to " + tag.Get("max")
		case tag.Get("most") != "":
			allowed = "up to " + tag.Get("most")
		}
		equal(t, []string{rows[i][1], strings.TrimSpace(rows[i][2]), strings.TrimSpace(rows[i][3])},
			[]string{key.path, key.tag.Get("default"), allowed})
	}
	equal(t, len(rows), len(keys))

	example := string(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)[1])
	equal(t, mustLoad(t, example).Channels, 16)
	_, err = Load(write(t, t.TempDir(), "night.yaml", strings.Replace(example, "channels", "chanels", 1)), nil)
	wantError(t, err, string(regexp.MustCompile("```text\n(.*)").FindSubmatch(page)[1]))
}
