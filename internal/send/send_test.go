package send

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/sim"
)

const (
	first       = 332031250000000 // 2023-11-14T22:13:20Z
	hourPackets = 3600 * 12207
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func count(from, to int) (numbers []int) {
	for i := from; i < to; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}

func recordingOf(t *testing.T, beamlets int, order ...[]int) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "r.raw")
	noise := sim.Noise{ClockMHz: 200, Bits: 8, Beamlets: beamlets, First: first, Order: slices.Concat(order...)}
	if err := noise.Write(path); err != nil {
		t.Fatal(err)
	}
	return path
}

func files(paths ...string) Input { return Recordings(recording.Open, paths, config.Default().Input) }

func listen(t *testing.T) *net.UDPConn {
	t.Helper()
	c := must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { c.Close() })
	return c
}

// heard plays sources to one socket, and returns the datagrams in their order. Tests send so few that any socket's
// buffer holds them all.
func heard(t *testing.T, c *net.UDPConn, input Input, sources int, o Options) (all [][]byte, r Result) {
	t.Helper()
	if o.To == nil {
		o.To = slices.Repeat([]netip.AddrPort{c.LocalAddr().(*net.UDPAddr).AddrPort()}, sources)
	}
	o.Speed, o.Interface = max(o.Speed, 1), must(Interface(""))
	r, err := Play(t.Context(), input, o)
	if err != nil {
		t.Fatal(err)
	}
	_ = c.SetReadDeadline(time.Now().Add(10 * time.Second))
	for range r.Packets {
		buffer := make([]byte, 1<<16)
		all = append(all, buffer[:must(c.Read(buffer))])
	}
	return all, r
}

func numbers(packets [][]byte) (all []int) {
	for _, p := range packets {
		all = append(all, int(must(lofar.ParseHeader(p)).Index()-first)/lofar.PacketSamples)
	}
	return all
}

func TestARecordingArrivesByteForByteWhateverItsStamps(t *testing.T) {
	for name, c := range map[string]struct {
		beamlets int
		order    [][]int
	}{
		"full packets":     {122, [][]int{count(0, 11)}},
		"repeats and gaps": {2, [][]int{count(0, 40), {40, 40, 42, 41, 45}, count(300, 340)}},
		"a wild stamp":     {2, [][]int{count(0, 40), {hourPackets}, count(40, 80)}},
		"a jump ahead":     {2, [][]int{count(0, 40), count(hourPackets, hourPackets+40)}},
		"a jump back":      {2, [][]int{count(hourPackets, hourPackets+40), count(0, 40)}},
	} {
		t.Run(name, func(t *testing.T) {
			path := recordingOf(t, c.beamlets, c.order...)
			got, r := heard(t, listen(t), files(path), 1, Options{Speed: 100})
			want := must(os.ReadFile(path))
			if len(got) != len(slices.Concat(c.order...)) || !bytes.Equal(slices.Concat(got...), want) {
				t.Errorf("got packets %v", numbers(got))
			}
			if r.Data > maxSilence+time.Second || r.Bytes != int64(len(want)) {
				t.Errorf("got %+v", r)
			}
		})
	}
}

func TestSourcesStayInStepAndAreNeverEarly(t *testing.T) {
	end := count(1000, 1020)
	input := files(recordingOf(t, 1, count(0, 40), end), recordingOf(t, 1, count(500, 540), end))
	got, r := heard(t, listen(t), input, 2, Options{})
	newest := 0
	for _, n := range numbers(got) {
		if newest = max(newest, n); n <= newest-burstPackets {
			t.Fatalf("packet %d came after %d", n, newest)
		}
	}
	if want := lofar.Rate(200).Duration(1020 * lofar.PacketSamples); r.Data != want || r.Elapsed < want {
		t.Errorf("got %+v for %v of data", r, want)
	}
}

func TestALoopRepeatsPayloadsUnderStampsThatContinueFromNow(t *testing.T) {
	before := time.Now()
	got, _ := heard(t, listen(t), files(recordingOf(t, 1, count(0, 37))), 1,
		Options{Loop: true, Now: true, Duration: lofar.Rate(200).Duration(100 * lofar.PacketSamples)})
	all := numbers(got)
	if !slices.Equal(all, count(all[0], all[0]+100)) {
		t.Fatalf("got %v", all)
	}
	if at := lofar.Rate(200).Time(must(lofar.ParseHeader(got[0])).Index()); at.Before(before) || at.After(time.Now()) {
		t.Errorf("the first stamp is %v", at)
	}
	for i := 37; i < len(got); i++ {
		if !bytes.Equal(got[i][lofar.HeaderBytes:], got[i-37][lofar.HeaderBytes:]) {
			t.Fatalf("packet %d differs from the pass before", i)
		}
	}
}

func TestMulticastReachesAGroupOnLoopback(t *testing.T) {
	host := netip.MustParseAddr("239.255.43.46")
	c, err := net.ListenMulticastUDP("udp4", must(Interface("")), &net.UDPAddr{IP: host.AsSlice()})
	if err != nil {
		t.Skipf("cannot join a group on loopback: %v", err)
	}
	defer c.Close()
	group := netip.AddrPortFrom(host, uint16(c.LocalAddr().(*net.UDPAddr).Port))
	got, _ := heard(t, c, files(recordingOf(t, 2, count(0, 40))), 1, Options{To: []netip.AddrPort{group}})
	if !slices.Equal(numbers(got), count(0, 40)) {
		t.Errorf("got %v", numbers(got))
	}
}

func simulation(t testing.TB, extra string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "c.yaml")
	text := "start: 2023-11-14T22:13:20Z\ninput: {beamlets: 2, nyquist_zone: 2, subbands: [1..3]}\n" +
		"stations: [{name: A, sources: [a, b]}, {name: B, sources: [c, d]}]\n" + extra
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return must(config.Load(path, nil))
}

// Station B is silent for many more batches than are made ahead.
func TestTheSimulatorSendsWhatItWouldWrite(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8)) // so that several threads share each burst
	cfg := simulation(t, "duration: 200ms\nsimulate: {damage: [{loss: 0.99}, {stations: [B], loss: 1, to: 150ms}]}\n")
	var want [][]byte
	for s := must(sim.New(cfg)); s.Next(); {
		for i := range 4 {
			for p := range s.Packets(i/2, i%2) {
				want = append(want, slices.Clone(p))
			}
		}
	}
	got, _ := heard(t, listen(t), Simulator(cfg, func(w string) { t.Error(w) }), 4, Options{Speed: 100})
	slices.SortFunc(got, bytes.Compare)
	slices.SortFunc(want, bytes.Compare)
	if len(want) == 0 || !slices.EqualFunc(got, want, bytes.Equal) {
		t.Errorf("got %d packets, unlike the %d written", len(got), len(want))
	}
}

func TestEveryPacketIsSentWithNoAllocationAndNobodyListening(t *testing.T) {
	c := listen(t)
	o := Options{To: slices.Repeat([]netip.AddrPort{c.LocalAddr().(*net.UDPAddr).AddrPort()}, 4), Speed: 1000}
	c.Close()
	allocations := func(packets int64) float64 {
		cfg := simulation(t, fmt.Sprintf("duration: %v\n", lofar.Rate(200).Duration(packets*lofar.PacketSamples)))
		return testing.AllocsPerRun(1, func() {
			if r, err := Play(t.Context(), Noise(cfg, 1), o); err != nil || r.Packets != 4*packets {
				t.Errorf("got %+v, %v", r, err)
			}
		})
	}
	// The runtime's own allocations vary by a few; one in each burst would add 1000.
	if few, many := allocations(16), allocations(16016); many > few+100 {
		t.Errorf("%v allocations, against %v for one burst", many, few)
	}
}

func TestCancellingEndsAnEndlessSimulation(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	to := slices.Repeat([]netip.AddrPort{listen(t).LocalAddr().(*net.UDPAddr).AddrPort()}, 4)
	r, err := Play(ctx, Simulator(simulation(t, "duration: 1h\n"), nil), Options{To: to, Speed: 1})
	if err != nil || r.Data >= time.Hour {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestDamageFollowsItsChancesAndItsSeed(t *testing.T) {
	const packets = 20000
	play := func(d Damage) (order []int64) {
		source := d.apply(&noise{pool: make([]byte, 128), bytes: 64, end: packets * lofar.PacketSamples}, d.random(0))
		for p, err := source.next(); err == nil; p, err = source.next() {
			if p.payload != nil {
				order = append(order, p.index)
			}
		}
		return order
	}
	// Each count is binomial with a deviation of 20 at most, and may be off by five of those.
	near := func(what string, got int, chance float64) {
		if want := int(chance * packets); got < want-100 || got > want+100 {
			t.Errorf("%d packets were %s, want about %d", got, what, want)
		}
	}
	near("lost", packets-len(play(Damage{Loss: 0.02})), 0.02)
	near("repeated", len(play(Damage{Repeat: 0.02}))-packets, 0.02)
	order, late := play(Damage{Reorder: 0.01}), 0
	for i := 1; i < len(order); i++ {
		if order[i] < order[i-1] {
			late++
		}
	}
	near("reordered", late, 0.01)
	all := play(Damage{Reorder: 1})
	if len(all) != packets || len(slices.Compact(slices.Sorted(slices.Values(all)))) != packets {
		t.Errorf("reordering left %d packets", len(all))
	}
	if !slices.Equal(order, play(Damage{Reorder: 0.01})) || slices.Equal(order, play(Damage{Reorder: 0.01, Seed: 1})) {
		t.Error("the damage does not follow the seed")
	}
}

func TestCatchingUpAfterStallsIsGentleAndComplete(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const length = 3 * time.Millisecond
		p, now := pacer{slack: length}, time.Duration(0)
		var times []time.Duration
		for i := range 400 {
			if i < 100 && i%20 == 0 {
				now += time.Duration(rapid.IntRange(0, 40).Draw(t, "stall")) * time.Millisecond
			}
			due := time.Duration(i+1) * length
			if now = p.schedule(now, due, length); now < due || i == 399 && now != due {
				t.Fatalf("burst %d, due at %v, went at %v", i, due, now)
			}
			if times = append(times, now); i >= 10 && now-times[i-10] < 10*length*2/3-p.slack {
				t.Fatalf("10 bursts went in %v", now-times[i-10])
			}
		}
	})
}

func TestAddressesCountPortsOrSayWhatIsWrong(t *testing.T) {
	if got := fmt.Sprint(must(Addresses([]string{"udp://0.0.0.0:9"}, 2))); got != "[127.0.0.1:9 127.0.0.1:10]" {
		t.Errorf("got %s", got)
	}
	for urls, want := range map[string]string{
		"127.0.0.1:9": "udp://HOST:PORT", "udp://127.0.0.1": "a port", "udp://127.0.0.1:0": "a port",
		"udp://127.0.0.1:65534": "start lower", "udp://127.0.0.1:1 udp://127.0.0.1:2": "2 addresses for 3 sources",
	} {
		if _, err := Addresses(strings.Fields(urls), 3); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", urls, err)
		}
	}
}
