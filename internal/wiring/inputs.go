package wiring

import (
	"fmt"
	"slices"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
)

// stream is one polarisation of one subband, as it is recorded.
type stream struct {
	thread
	format.Stream
}

// input is one subband of one station.
type input struct {
	pols     []stream
	inverted bool
}

// channels lists those of a thread, each with its polarisations.
func (t thread) channels() (list []input) {
	for _, s := range t.describe().Streams {
		list = append(list, make([]input, max(s.Channel+1-len(list), 0))...)
		pols := &list[s.Channel].pols
		*pols = append(*pols, make([]stream, max(s.Pol+1-len(*pols), 0))...)
		(*pols)[s.Pol] = stream{t, s}
	}
	return list
}

// listInputs gives each station's subbands, and sets the format's polarisations.
func (w *Wiring) listInputs(stations []station) (inputs [][]input, err error) {
	cfg := w.Config
	listed, key := cfg.Input.Listed()
	for i, s := range stations {
		var own []input
		switch given := cfg.Stations[i]; {
		case given.X != nil:
			own, err = w.mapped(s, given)
		case len(given.Lanes) > 0:
			own, err = w.slotted(s, given)
		default:
			own, err = w.inTurn(s.threads)
		}
		switch {
		case err != nil:
			return nil, err
		case listed == 0 || cfg.Input.FrequencyStepHz != 0 || listed == len(own):
		case listed > len(own) || cfg.Stations[i].X != nil:
			return nil, cfg.Errorf(key, "lists %d subbands, but %s has %d", listed, cfg.Stations[i].Name, len(own))
		default:
			if i == 0 {
				w.warn("%s lists %d subbands, so only the first %[2]d of the %d recorded are used", key, listed, len(own))
			}
			own = own[:listed]
		}
		if inputs = append(inputs, own); i == 0 {
			w.Format.Pols = len(own[0].pols)
		}
		if j := slices.IndexFunc(own, func(in input) bool { return len(in.pols) != w.Format.Pols }); j >= 0 || len(own) != len(inputs[0]) {
			return nil, fmt.Errorf("%s has %d subbands of %d polarisations, and %s has %d of %d: choose the same at all "+
				"stations with stations[].x and y", cfg.Stations[0].Name, len(inputs[0]), w.Format.Pols,
				cfg.Stations[i].Name, len(own), len(own[max(j, 0)].pols))
		}
	}
	return inputs, nil
}

// inTurn takes every channel of each thread, or of each pair of threads that are polarisations.
func (w *Wiring) inTurn(threads []thread) (list []input, err error) {
	if w.Config.Input.Threads != config.ThreadsArePolarisations {
		for _, t := range threads {
			list = append(list, t.channels()...)
		}
		return list, nil
	}
	const remedy = "leave it out, or say which streams are X and Y with stations[].x and y"
	path := threads[0].set.Files[0].Path
	if len(threads) == 1 && len(w.Config.Stations) > 1 && w.Config.Bare() {
		return nil, w.Config.Errorf("input.threads", "%q has one thread, and each bare file is a station; if the files are "+
			"X and Y, list both under one station's sources in a config", path)
	}
	if len(threads)%2 != 0 {
		return nil, w.Config.Errorf("input.threads", "polarisations come in pairs of threads, and %q has %d; %s", path,
			len(threads), remedy)
	}
	for pair := range slices.Chunk(threads, 2) {
		x, y := pair[0].channels(), pair[1].channels()
		if len(x) != len(y) || len(x[0].pols)+len(y[0].pols) != 2 {
			return nil, w.Config.Errorf("input.threads", "the threads of %q are not one polarisation each of the same "+
				"channels; %s", path, remedy)
		}
		for c := range x {
			list = append(list, input{pols: append(x[c].pols, y[c].pols...)})
		}
	}
	return list, nil
}

// slotted takes the subbands of a table of lanes and slots. A slot counts the subbands of its source.
func (w *Wiring) slotted(s station, given config.Station) (list []input, err error) {
	bySource := make([][]input, len(s.sets))
	for i, source := range given.Lanes {
		if bySource[source] == nil {
			elsewhere := func(t thread) bool { return t.set != s.sets[source] }
			if bySource[source], err = w.inTurn(slices.DeleteFunc(slices.Clone(s.threads), elsewhere)); err != nil {
				return nil, err
			}
		}
		if given.Slots[i] >= len(bySource[source]) {
			return nil, w.Config.Errorf(config.StationKey(s.entry, fmt.Sprintf("slots[%d]", i)), "there is no slot %d: %q has %d "+
				"subbands", given.Slots[i], given.Sources[source], len(bySource[source]))
		}
		list = append(list, bySource[source][given.Slots[i]])
	}
	return list, nil
}

// mapped takes the subbands that x and y name. Where a channel has two polarisations, x alone stands for both.
func (w *Wiring) mapped(s station, given config.Station) (list []input, err error) {
	channels := map[thread][]input{}
	pick := func(streams *config.Streams, name string, subband int) ([]stream, error) {
		of := func(list config.IntList) int { return list[subband%len(list)] }
		i := slices.IndexFunc(s.threads, func(t thread) bool {
			return (len(streams.Sources) == 0 || t.set == s.sets[of(streams.Sources)]) &&
				(len(streams.Threads) == 0 || t.describe().ID == of(streams.Threads))
		})
		if i < 0 {
			return nil, w.Config.Errorf(config.StationKey(s.entry, name+".threads"), "the sources of %s have no thread %d for "+
				"subband %d; pipeline inspect lists their threads", given.Name, of(streams.Threads), subband)
		}
		t, channel := s.threads[i], 0
		if channels[t] == nil {
			channels[t] = t.channels()
		}
		if len(streams.Channels) > 0 {
			channel = of(streams.Channels)
		}
		if channel >= len(channels[t]) {
			return nil, w.Config.Errorf(config.StationKey(s.entry, name+".channels"), "there is no channel %d: thread %d has %d",
				channel, t.describe().ID, len(channels[t]))
		}
		return channels[t][channel].pols, nil
	}
	subbands := given.X.Subbands()
	if given.Y != nil {
		subbands = max(subbands, given.Y.Subbands())
	}
	for subband := range subbands {
		pols, err := pick(given.X, "x", subband)
		if err == nil && given.Y != nil {
			x := pols[0]
			if pols, err = pick(given.Y, "y", subband); err == nil {
				pols = []stream{x, pols[len(pols)-1]}
			}
		}
		if err != nil {
			return nil, err
		}
		list = append(list, input{pols: pols})
	}
	return list, nil
}
