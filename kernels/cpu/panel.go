package cpu

import "github.com/skyledger/skyledger/kernels"

const (
	// A panel is so many stations' spectra in one channel, turned to [spectrum][station][polarisation][re, im].
	panelStations = 4

	// minPanelStations is about where outer products overtake sums along time. With fewer stations, making the panels
	// and the half that is wasted on the diagonal cost more than they save.
	minPanelStations = 40

	// panelStrip is how many stations a task takes. A group of channels of them stays in the second-level cache.
	panelStrip = 16
)

// panelPath is a path that also correlates by outer products, so that each lane keeps a sum of its own. Adding across
// lanes is a sixth of path.correlate's arithmetic, and on Xeons it takes the multipliers' ports.
type panelPath interface {
	// panel makes a panel of n spectra from the stations that src starts with, [input][re, im][pitch].
	panel(dst, src []float32, pitch, n int)
	// outer adds conj(a) × b, over n spectra of some channels, for the two stations that a starts with and those of
	// up to two panels in b, which lie as far apart as their stations would in a. It touches only the baselines in
	// wanted, whose bit is 2 × station of b + station of a. If fresh, their sums start from zero.
	outer(out column, wanted uint32, fresh bool, a, b series, n, channels int)
}

// panelPathFor returns nil unless the plan is best correlated by panels, and the path can do that.
func panelPathFor(p path, plan *kernels.Plan) panelPath {
	if found, ok := p.(panelPath); ok && plan.Format.Pols == 2 && plan.Stations >= minPanelStations {
		return found
	}
	return nil
}

// panelCorrelator adds tiles of a large array with two polarisations, whose stations are padded to whole panels.
type panelCorrelator struct {
	path   panelPath
	panels []float32 // [thread][channel of a group][panel of a strip]
}

func newPanelCorrelator(path panelPath, shape tileShape, threads int, h *heap) *panelCorrelator {
	return &panelCorrelator{path, allocate[float32](h, threads*groupChannels*panelStrip*4*shape.spectra)}
}

// addTile is correlator.addTile. It goes through the channels innermost, so it visits each baseline's sums once.
func (c *panelCorrelator) addTile(thread int, sums []float32, t *tile, r region, fresh bool) {
	const size = len(products{})
	station, n, baseline, channels := 4*t.spectra, t.padded(), t.channels*size, r.endChannel-r.firstChannel
	strip := panelStrip * station
	panels := c.panels[thread*groupChannels*strip:][:groupChannels*strip]
	for channel := range channels {
		for b := r.firstPair; b < r.endPair; b += panelStations {
			c.path.panel(panels[channel*strip+(b-r.firstPair)*station:], t.from(r.firstChannel+channel, 2*b), t.spectra, n)
		}
	}
	for a := 0; a < r.endPair; a += 2 {
		rows := series{t.from(r.firstChannel, 2*a), t.spectra, t.channelFloats()}
		for b := max(r.firstPair, a-a%panelStations); b < r.endPair; b += 2 * panelStations {
			wanted := uint32(1)<<(2*min(2*panelStations, r.endPair-b)) - 1
			if b <= a { // baselines start at (a, a), and (a+1, a) is none
				wanted &^= 1<<(2*(a-b)) - 1 | 2<<(2*(a-b))
			}
			out := column{sums[kernels.Baseline(a, b)*baseline+r.firstChannel*size:], (b + 1) * baseline, baseline}
			c.path.outer(out, wanted, fresh, rows, series{data: panels[(b-r.firstPair)*station:], step: strip}, n, channels)
		}
	}
}
