package engine

import (
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/wiring"
	"github.com/skyledger/skyledger/kernels"
)

func sourceKey(station, source int) string {
	return config.StationKey(station, fmt.Sprintf("sources[%d]", source))
}

// probe describes every source, [station][source], and checks that they agree with each other and the config.
func probe(cfg *config.Config, live bool, open func(string) (*recording.File, error)) ([][]format.Info, error) {
	if live {
		return expect(cfg)
	}
	infos := make([][]format.Info, len(cfg.Stations))
	for i, station := range cfg.Stations {
		for j, path := range station.Sources {
			if isLive(path) {
				return nil, liveInReplay(cfg, i, j)
			}
			file, err := open(path)
			if err != nil {
				return nil, err
			}
			if file.Close(); file.Reader == nil {
				return nil, mixedFormats(cfg.Stations[0].Sources[0], path)
			}
			info := file.Info()
			infos[i] = append(infos[i], info)
			switch first := infos[0][0]; {
			case cfg.Input.ClockMHz != 0 && cfg.Input.ClockMHz != info.ClockMHz:
				return nil, cfg.Errorf("input.clock_mhz", "is %d, but %q was recorded at %d MHz",
					cfg.Input.ClockMHz, path, info.ClockMHz)
			case cfg.Input.Bits != 0 && cfg.Input.Bits != info.Format.Bits:
				return nil, cfg.Errorf("input.bits", "is %d, but %q has %d-bit samples", cfg.Input.Bits, path, info.Format.Bits)
			case info.Rate != first.Rate || info.Format != first.Format:
				return nil, fmt.Errorf("%q has %d-bit samples at %d MHz, and %q has %d-bit samples at %d MHz: "+
					"all recordings of an observation need the same", cfg.Stations[0].Sources[0], first.Format.Bits,
					first.ClockMHz, path, info.Format.Bits, info.ClockMHz)
			}
		}
	}
	return infos, nil
}

func liveInReplay(cfg *config.Config, station, source int) error {
	return cfg.Errorf(sourceKey(station, source), "a replay reads files, and %s is a live source; use pipeline run",
		cfg.Stations[station].Sources[source])
}

func fileInLiveRun(cfg *config.Config, station, source int) error {
	return cfg.Errorf(sourceKey(station, source), "a live run listens on udp://HOST:PORT, and %q is a file; use "+
		"pipeline replay", cfg.Stations[station].Sources[source])
}

func isLive(source string) bool { return strings.HasPrefix(source, "udp://") }

// expect describes every live source from the config alone.
func expect(cfg *config.Config) ([][]format.Info, error) {
	in := cfg.Input
	header, err := lofar.Expected(in.ClockMHz, in.Bits, in.Beamlets)
	if err != nil {
		return nil, cfg.Errorf("input.beamlets", "%w; see input.bits", err)
	}
	infos, users := make([][]format.Info, len(cfg.Stations)), map[string]string{}
	for i, station := range cfg.Stations {
		for j, source := range station.Sources {
			switch key := sourceKey(i, j); {
			case !isLive(source):
				return nil, fileInLiveRun(cfg, i, j)
			case users[source] != "" && !strings.HasSuffix(source, ":0"):
				return nil, cfg.Errorf(key, "%s is also %s; give each lane of each station its own port", source, users[source])
			default:
				users[source], infos[i] = key, append(infos[i], header.Info())
			}
		}
	}
	return infos, nil
}

// warnOfLanes looks for bare files that come from one station.
func warnOfLanes(cfg *config.Config, infos [][]format.Info, log *zap.Logger) {
	if !cfg.Bare() {
		return
	}
	for i, own := range infos {
		id := own[0].StationID
		if j := slices.IndexFunc(infos[:i], func(other []format.Info) bool { return other[0].StationID == id }); j >= 0 {
			log.Warn(fmt.Sprintf("%q and %q both have station id %d, and are taken as different stations; if they are "+
				"lanes of one, list them under its sources in a config", cfg.Stations[j].Sources[0],
				cfg.Stations[i].Sources[0], id))
			return
		}
	}
}

// place is where a station's packets carry a subband.
type place struct{ source, slot int }

// places lists a station's place for each subband: from its table, or else by filling its sources in order.
// A count of 0 asks for all that they carry.
func places(cfg *config.Config, station int, infos []format.Info, count int) ([]place, error) {
	s := cfg.Stations[station]
	var list []place
	for i, source := range s.Lanes {
		if s.Slots[i] >= infos[source].Slots {
			return nil, cfg.Errorf(config.StationKey(station, fmt.Sprintf("slots[%d]", i)),
				"there is no slot %d: the packets of %q have %d beamlets", s.Slots[i], s.Sources[source], infos[source].Slots)
		}
		list = append(list, place{source, s.Slots[i]})
	}
	if list != nil {
		return list, nil
	}
	for source, info := range infos {
		for slot := range info.Slots {
			list = append(list, place{source, slot})
		}
	}
	if count > len(list) {
		_, key := cfg.Input.Listed()
		return nil, cfg.Errorf(key, "lists %d subbands, but the packets of %s carry only %d",
			count, s.Name, len(list))
	}
	if count > 0 {
		list = list[:count]
	}
	return list, nil
}

// grouping is the observation's subbands, in lanes.
type grouping struct {
	subbands [][]int // [lane]: positions in the observation's list
	lanes    []kernels.Lane
	sources  [][]string // [station][lane]

	info           format.Info // of the first source
	bytesPerSecond float64     // of those sources' packets

	wiring *wiring.Wiring // nil for LOFAR packets
}

// group makes a lane of each set of subbands that share packets. Sources that carry none are left out.
func group(cfg *config.Config, infos [][]format.Info) (*grouping, error) {
	count, _ := cfg.Input.Listed()
	for _, station := range cfg.Stations {
		count = max(count, len(station.Lanes))
	}
	g := &grouping{info: infos[0][0], sources: make([][]string, len(cfg.Stations))}
	for station := range cfg.Stations {
		list, err := places(cfg, station, infos[station], count)
		if err != nil {
			return nil, err
		}
		var sources []int // [lane], in the order of their first subbands
		var subbands, slots [][]int
		for subband, p := range list {
			lane := slices.Index(sources, p.source)
			if lane < 0 {
				lane, sources, subbands, slots = len(sources), append(sources, p.source), append(subbands, nil), append(slots, nil)
			}
			subbands[lane], slots[lane] = append(subbands[lane], subband), append(slots[lane], p.slot)
		}
		if station == 0 {
			g.subbands, g.lanes = subbands, make([]kernels.Lane, len(subbands))
		}
		if !slices.EqualFunc(subbands, g.subbands, slices.Equal) {
			return nil, cfg.Errorf(config.StationKey(station, "sources"), "the packets of %s group the subbands as %s, and those "+
				"of %s as %s; subbands that share packets at one station must do so at all (see input.subbands, lanes and slots)",
				cfg.Stations[station].Name, sizes(subbands), cfg.Stations[0].Name, sizes(g.subbands))
		}
		for lane, source := range sources {
			info := infos[station][source]
			g.bytesPerSecond += float64(lofar.HeaderBytes+info.PayloadBytes()) * info.Rate.Hz() / lofar.PacketSamples
			l := &g.lanes[lane]
			l.Slots, l.FrameSlots = append(l.Slots, slots[lane]), max(l.FrameSlots, slices.Max(slots[lane])+1)
			g.sources[station] = append(g.sources[station], cfg.Stations[station].Sources[source])
		}
	}
	return g, nil
}

func sizes(lanes [][]int) string {
	var parts []string
	for _, subbands := range lanes {
		parts = append(parts, fmt.Sprintf("%d (%d to %d)", len(subbands), subbands[0], subbands[len(subbands)-1]))
	}
	return strings.Join(parts, " + ")
}
