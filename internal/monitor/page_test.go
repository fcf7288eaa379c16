package monitor

import (
	"bytes"
	"html"
	"image/color"
	"image/png"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/testenv"
)

const hostile = `<img src=x onerror="document.body.remove()"></script>`

// browse returns the page as Chromium has it after a few refreshes, and counts the pixels of each colour in it.
// go test -artifacts keeps the screenshot.
func browse(t *testing.T, handler http.Handler) (dom string, pixels map[color.RGBA]int) {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	screenshot := filepath.Join(t.ArtifactDir(), "page.png")
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(), "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--enable-logging=stderr",
		"--window-size=1280,2200", "--virtual-time-budget=3000", "--screenshot=" + screenshot, "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	chromium := testenv.Judge(t, "SKYLEDGER_CHROMIUM", append(args, server.URL)...)
	var log bytes.Buffer
	chromium.Stderr = &log
	out, err := chromium.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &log)
	}
	for line := range strings.Lines(log.String()) {
		if strings.Contains(line, ":CONSOLE") {
			t.Errorf("the page complains: %s", line)
		}
	}
	file, err := os.ReadFile(screenshot)
	if err != nil {
		t.Fatal(err)
	}
	picture, err := png.Decode(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	pixels = map[color.RGBA]int{}
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			pixels[color.RGBAModel.Convert(picture.At(x, y)).(color.RGBA)]++
		}
	}
	return string(out), pixels
}

// night is three minutes of a run with a stall and a fault, in which one station dies and another drops packets.
func night(stations, channels int) *rig {
	o := observation(stations, 4, channels, 250*time.Millisecond)
	o.Name, o.Stations[1], o.Stations[2] = hostile, hostile, "Effelsberg \u202e&amp;"
	r := newRig(o)
	r.gauges.DataTime, r.gauges.Lag, r.gauges.Standby = time.Now(), 400*time.Millisecond, true
	r.gauges.Sinks = []SinkGauges{{Name: "arrow", Queued: 1, Capacity: 8, LastWrite: time.Now()}}
	for i := range 88 {
		r.started = r.started.Add(-2 * time.Second)
		r.recent.at(time.Since(r.started)).margin = 2.5 - 2*math.Exp(-math.Abs(float64(i-41))/2)
		flags := []flagging.Flag{{Station: 1, Cause: flagging.Invalid, Samples: int64(i % 9 * i % 7 * i)}}
		if i > 60 {
			flags = append(flags, flagging.Flag{Station: stations * 2 / 3, Cause: flagging.Missing, Samples: 4000})
		}
		if i != 40 && i != 41 {
			r.Block(block(flagging.Done, 0, flags...))
		}
	}
	r.Fault(flagging.Fault{
		Time: time.Now().Add(-90 * time.Second), Name: "CUDA_ERROR_ILLEGAL_ADDRESS", Action: "replaced",
		Outage: time.Second, Message: hostile,
	})
	r.Event(flagging.Event{Time: time.Now(), Kind: "clock_jump", Station: 1, Message: hostile})
	for i := 0; channels > 0 && i < 4; i += r.sampler.perLook {
		r.sampler.last = time.Time{}
		r.integrate(sky(channels))
	}
	// However long the browser takes to start, this output is recent.
	r.lastGood, r.visibilities.looked = time.Now().Add(time.Hour), time.Now().Add(time.Hour)
	r.stations[1].lastFlagged = r.lastGood
	return r
}

func TestPageDrawsARunAndKeepsItsTextAsText(t *testing.T) {
	for name, c := range map[string]struct{ stations, channels, fringes int }{
		"3 stations": {3, 64, 3}, "300 stations": {300, 8, 12},
	} {
		t.Run(name, func(t *testing.T) {
			dom, pixels := browse(t, night(c.stations, c.channels).handler(true))
			contains(t, html.UnescapeString(dom), "Good output, with warnings</h1>", `"text">`+hostile+"</td>",
				`Effelsberg \u202e&amp;`, "CUDA_ERROR_ILLEGAL_ADDRESS", "clock_jump", "margin 2.50 s", "in MHz")
			if strings.Count(dom, "<figure") != c.fringes || strings.Count(dom, "<tr") != c.stations+8 ||
				strings.Contains(dom, "><img") {
				t.Errorf("wrong elements in:\n%.5000s", dom)
			}
			// A swatch of the key has 360 pixels.
			for what, colour := range map[string]color.RGBA{
				"no loss": {0xdc, 0xeb, 0xf5, 0xff}, "a dead station": {0x11, 0x11, 0x11, 0xff},
				"lines and dots": {0x00, 0x72, 0xb2, 0xff},
			} {
				if pixels[colour] < 500 {
					t.Errorf("only %d pixels show %s", pixels[colour], what)
				}
			}
		})
	}
}

func TestPageShowsFailureWithoutACorrelator(t *testing.T) {
	r := night(3, 0)
	r.gauges.Sinks[0].Failure = "no space left on device"
	dom, _ := browse(t, r.handler(true))
	contains(t, dom, "Failing</h1>", `is failing: "no space left on device"`, "This run has no correlator")
}

func TestPageSaysWhenTheRunNoLongerAnswers(t *testing.T) {
	r := smallRig()
	r.gauges = Gauges{}
	var asked atomic.Int64
	handler := r.handler(true)
	dom, _ := browse(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/status.json" && asked.Add(1) > 1 {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, request)
	}))
	contains(t, dom, "The run no longer answers</h1>", "from its last answer, at 2", `class="stale"`,
		"No integration has finished yet.")
}
