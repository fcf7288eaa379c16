package config

import "testing"

func TestListenMeansLoopbackUnlessAHostIsNamed(t *testing.T) {
	for value, want := range map[string]string{
		"9000": "127.0.0.1:9000", ":9000": "127.0.0.1:9000", "0": "127.0.0.1:0", "off": "", "OFF": "",
		"0.0.0.0:80": "0.0.0.0:80", `"[::1]:80"`: "[::1]:80", "localhost:80": "localhost:80", `""`: DefaultListen,
	} {
		file := write(t, t.TempDir(), "night.yaml", "stations: [{name: a, sources: [a.raw]}]")
		c, err := Load(file, []string{"http.listen=" + value})
		equal(t, err, nil)
		got, err := ListenAddress(c.HTTP.Listen)
		equal(t, err, nil)
		equal(t, got, want)
	}
	equal(t, mustLoad(t, "stations: [{name: a, sources: [a.raw]}]").HTTP.Listen, DefaultListen)
}

func TestListenRefusesWhatIsNoAddress(t *testing.T) {
	for _, value := range []string{"localhost", "65536", "-1", "http://localhost:80", "a:b", "false"} {
		text := "stations: [{name: a, sources: [a.raw]}]\nhttp: {listen: \"" + value + "\"}"
		_, err := Load(write(t, t.TempDir(), "night.yaml", text), nil)
		wantError(t, err, "write HOST:PORT")
	}
}

func FuzzListenAddressIsStable(f *testing.F) {
	for _, seed := range []string{"80", ":80", "[::1]:80", "a:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if address, err := ListenAddress(text); err == nil && address != "" {
			again, err := ListenAddress(address)
			equal(t, err, nil)
			equal(t, again, address)
		}
	})
}
