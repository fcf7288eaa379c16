package wiring

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/kernels"
)

// thread is one of a set.
type thread struct {
	set    *recording.Set
	number int
}

func (t thread) describe() format.Thread { return t.set.Threads[t.number] }

// station is the threads of one, in order.
type station struct {
	id      string
	threads []thread
	entry   int              // in the config as it was given, which errors point into
	sets    []*recording.Set // [source]
}

// findStations gives each station of the config its threads, and adds the stations that it leaves to the recordings.
func (w *Wiring) findStations(all []*recording.Entry, files map[string]*recording.Entry) (stations []station, err error) {
	cfg := w.Config
	given := cfg.Unfound()
	if cfg.Bare() {
		given = joinBare(given, recording.Sets(all))
	}
	cfg.Stations = nil
	known := map[string][]*recording.Set{} // by a station's sources, so that a file is read once for all
	users, taken := map[string]int{}, map[string]int{}
	sources := func(s config.Station) string { return strings.Join(s.Sources, "\x00") }
	for _, s := range given {
		users[sources(s)]++
	}
	for i, s := range given {
		key := sources(s)
		if known[key] == nil {
			var entries []*recording.Entry
			for _, path := range s.Sources {
				entries = append(entries, files[path])
			}
			known[key] = recording.Sets(entries)
			if len(s.Sources) != len(given[0].Sources) {
				cfg.Input.Format = all[0].Name // so that the run's config can be loaded
			}
		}
		held, err := w.split(known[key], s, i)
		if err != nil {
			return nil, err
		}
		switch taken[key]++; {
		case len(held) > 1 && users[key] == 1:
			if s.ITRF != nil || s.ENU != nil {
				return nil, cfg.Errorf(config.StationKey(i, "sources"), "they hold %d stations, so say with id which is %s: one of %s",
					len(held), s.Name, ids(held))
			}
			for _, one := range held {
				named := s
				named.Name, named.ID = s.Name+"-"+one.id, one.id
				cfg.Stations, stations = append(cfg.Stations, named), append(stations, one)
			}
		case s.ID != "" || s.X != nil:
			cfg.Stations, stations = append(cfg.Stations, s), append(stations, held[0])
		case taken[key] > len(held):
			return nil, cfg.Errorf(config.StationKey(i, "sources"), "%d stations share these, which hold only %d", users[key], len(held))
		default:
			cfg.Stations, stations = append(cfg.Stations, s), append(stations, held[taken[key]-1])
		}
	}
	if len(stations) > kernels.MaxStations {
		return nil, fmt.Errorf("the recordings hold %d stations, and the limit is %d", len(stations), kernels.MaxStations)
	}
	if cfg, err = cfg.Found(cfg.Stations); err != nil {
		return nil, err
	}
	w.Config = cfg
	for i, s := range cfg.Stations {
		if cfg.StationIndex(s.Name) != i {
			return nil, fmt.Errorf("two stations would be named %q: rename a file or a station", s.Name)
		}
	}
	return stations, nil
}

// joinBare makes one station of the bare files of each set, with the name of its earliest.
func joinBare(given []config.Station, sets []*recording.Set) (joined []config.Station) {
	if slices.ContainsFunc(given, func(s config.Station) bool { return len(s.Sources) != 1 || s.ID != "" || s.X != nil }) {
		return given // --set has described them
	}
	for _, set := range sets {
		s := given[slices.IndexFunc(given, func(s config.Station) bool { return s.Sources[0] == set.Files[0].Path })]
		s.Sources = nil
		for _, e := range set.Files {
			s.Sources = append(s.Sources, e.Path)
		}
		joined = append(joined, s)
	}
	return joined
}

// split lists the stations that an entry of the config may stand for.
func (w *Wiring) split(sets []*recording.Set, s config.Station, entry int) (held []station, err error) {
	cfg := w.Config
	var bySource []*recording.Set
	for _, path := range s.Sources {
		bySource = append(bySource, sets[slices.IndexFunc(sets, func(set *recording.Set) bool {
			return slices.ContainsFunc(set.Files, func(e *recording.Entry) bool { return e.Path == path })
		})])
	}
	for i, set := range sets {
		own := w.splitSet(set, s)
		if at := slices.IndexFunc(own, func(one station) bool { return one.id == s.ID }); at >= 0 && s.ID != "" {
			own = own[at : at+1]
		} else if s.ID != "" && (i == 0 || len(own) > 1) {
			return nil, cfg.Errorf(config.StationKey(entry, "id"), "%q holds no station %q, only %s", set.Files[0].Path, s.ID, ids(own))
		}
		if i == 0 {
			held = own
			continue
		}
		if len(own) != len(held) {
			return nil, cfg.Errorf(config.StationKey(entry, "sources"), "%q holds %d stations, and %q holds %d; say with id which "+
				"is %s", sets[0].Files[0].Path, len(held), set.Files[0].Path, len(own), s.Name)
		}
		for j := range held {
			held[j].threads = append(held[j].threads, own[j].threads...)
		}
	}
	for j := range held {
		held[j].entry, held[j].sets = entry, bySource
	}
	return held, nil
}

func (w *Wiring) splitSet(set *recording.Set, s config.Station) (held []station) {
	several := slices.ContainsFunc(set.Threads, func(t format.Thread) bool { return t.Station != set.Threads[0].Station })
	for number, t := range set.Threads {
		id := printable(t.Station)
		switch threads := w.Config.Input.Threads == config.ThreadsAreStations; {
		case s.X != nil && s.ID == "":
			id = ""
		case s.X != nil || !threads:
		case several && slices.ContainsFunc(set.Threads, func(u format.Thread) bool { return u.ID == t.ID && u.Station != t.Station }):
			id += "." + strconv.Itoa(t.ID)
		default:
			id = strconv.Itoa(t.ID)
		}
		i := slices.IndexFunc(held, func(one station) bool { return one.id == id })
		if i < 0 {
			i, held = len(held), append(held, station{id: id})
		}
		held[i].threads = append(held[i].threads, thread{set, number})
	}
	return held
}

// printable keeps a header's text from putting control characters into a station's name.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !strconv.IsPrint(r) {
			return '_'
		}
		return r
	}, text)
}

func ids(stations []station) string {
	var list []string
	for _, s := range stations {
		list = append(list, s.id)
	}
	return strings.Join(list, ", ")
}
