package report

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/testenv"
)

func hostileNames() []string {
	return []string{
		`=1+1;@SUM(A1) "x", y`, `<script>document.title="taken"</script>`, `"><img src=x onerror=alert(1)></svg>{{.}}`,
		"\u202eright\nto left", "-" + strings.Repeat("W", 120), "望遠鏡 &amp; </title></text>",
	}
}

func hostileNight(stations int) night {
	n := newNight(stations)
	copy(n.names, hostileNames())
	n.lose(0, -1, seconds(92, 97), 1).cause = flagging.Operator
	n.lose(stations-1, 0, seconds(2, 8), 0.3).cause = flagging.Invalid
	n.lose(-1, -1, seconds(73, 75), 1).cause = flagging.Overrun
	notes := n.notes
	n.notes = func(w *flagging.Writer) error {
		return errors.Join(notes(w), w.Event(flagging.Event{Time: dusk(), Kind: n.names[2], Message: n.names[1]}))
	}
	return n
}

func pageOf(t *testing.T, runs ...*Report) []byte {
	t.Helper()
	var page bytes.Buffer
	must(t, Runs(runs).WriteHTML(&page))
	return page.Bytes()
}

// browse returns a page as Chromium has it, and counts the pixels of each colour in it.
// go test -artifacts keeps the page and the screenshot.
func browse(t *testing.T, page []byte, height int) (dom string, pixels map[color.RGBA]int) {
	t.Helper()
	path, screenshot := filepath.Join(t.ArtifactDir(), "page.html"), filepath.Join(t.ArtifactDir(), "page.png")
	must(t, os.WriteFile(path, page, 0o600))
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(), "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr", fmt.Sprint("--window-size=1200,", height),
		"--screenshot=" + screenshot, "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	chromium := testenv.Judge(t, "SKYLEDGER_CHROMIUM", append(args, "file://"+path)...)
	var log bytes.Buffer
	chromium.Stderr = &log
	out, err := chromium.Output()
	if err != nil || strings.Contains(log.String(), ":CONSOLE") {
		t.Fatalf("%v: %s", err, &log)
	}
	file, err := os.ReadFile(screenshot)
	must(t, err)
	picture, err := png.Decode(bytes.NewReader(file))
	must(t, err)
	pixels = map[color.RGBA]int{}
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			pixels[color.RGBAModel.Convert(picture.At(x, y)).(color.RGBA)]++
		}
	}
	return string(out), pixels
}

func TestChromiumShowsThePageWithHostileNamesAsText(t *testing.T) {
	for _, stations := range []int{3, 300} {
		t.Run(fmt.Sprint(stations), func(t *testing.T) {
			n := hostileNight(stations)
			if stations > 3 {
				n.lose(-1, -1, seconds(0, 100), 0.001)
			}
			page := pageOf(t, load(t, n.write(t), Filter{}))
			if len(page) > 1<<20 {
				t.Errorf("the page has %d bytes", len(page))
			}
			dom, pixels := browse(t, page, 3000)
			if tag := regexp.MustCompile(`<(script|img|link|iframe|a)\b|<[^>]* (src|href|on\w+)=`).FindString(dom); tag != "" {
				t.Errorf("the page has %s", tag)
			}
			contains(t, dom, "<title>Run night · Skyledger report</title>", `class="fault"`, `<rect class="output" x=`)
			for _, name := range n.names {
				contains(t, html.UnescapeString(dom), "<title>"+printable(name)+"</title>")
			}
			// The dead station's row is 42% of 880 by 3 at least, and the others are more than the legend has.
			for cause, c := range map[string]color.RGBA{"missing": {0x00, 0x72, 0xb2, 0xff}, "overrun": {0xe6, 0x9f, 0x00, 0xff}} {
				if pixels[c] < 2500 {
					t.Errorf("%s has %d pixels", cause, pixels[c])
				}
			}
		})
	}
}

func TestTheMapPaintsALossWhereAndWhenItWas(t *testing.T) {
	r := newRig(3, 2, 110) // more blocks than columns
	r.lose(1, 1, seconds(11, 33), 1)
	r.lose(2, -1, seconds(55, 110), 0.02).cause = flagging.Invalid
	got := load(t, r.write(t), Filter{})
	chart := got.chart.drawn(got)
	// A second is 8 units wide, and a lane is half of a station.
	equal(t, "by station", chart.Maps[1].Layers,
		[]layer{{"invalid", 1, "M630.0 48H1070.0v24H630.0z"}, {"missing", 2, "M278.0 24H454.0v24H278.0z"}})
	contains(t, chart.Maps[2].Layers[len(chart.Maps[2].Layers)-1].Path, "M278.0 96H454.0", "M278.0 168H454.0")
	equal(t, "ticks", chart.Ticks[:3], []mark{{X: 190, Text: "23:59:00"}, {X: 430, Text: "23:59:30"}, {X: 670, Text: "00:00:00"}})
}

func TestAPageShowsSeveralRunsAndOneWithoutData(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "ledger")
	must(t, os.Mkdir(empty, 0o700))
	page := pageOf(t, load(t, newRig(1, 1, 0.25).write(t), Filter{}), load(t, empty, Filter{}))
	contains(t, string(page), "Side by side", "Clean: no sample was lost", "No data")
	if bytes.Contains(page, []byte("NaN")) || bytes.Contains(page, []byte("ZgotmplZ")) {
		t.Errorf("got %s", page)
	}
}
