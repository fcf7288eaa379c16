package uvfits

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/skyledger/skyledger/internal/format/fits"
	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/sky"
)

const (
	degree   = math.Pi / 180
	stokesXX = -5
)

func (w *writer) telescope() string { return cmp.Or(w.Telescope, "unknown") }

func (w *writer) windowChannels() int { return len(w.FrequenciesHz) / len(w.Windows()) }

func (w *writer) primaryHeader(groups int) []byte {
	axes := []struct {
		name        string
		length      int
		first, step float64
	}{
		{"COMPLEX", 3, 1, 1},
		{"STOKES", w.Pols * w.Pols, stokesXX, -1},
		{"FREQ", w.windowChannels(), w.FrequenciesHz[0], w.ChannelWidthHz},
		{"IF", len(w.Windows()), 1, 1},
		{"RA", 1, w.Direction.Lon / degree, 1},
		{"DEC", 1, w.Direction.Lat / degree, 1},
	}
	names := w.parameterNames()
	h := &fits.Header{}
	h.True("SIMPLE")
	h.Int("BITPIX", -32)
	h.Int("NAXIS", 1+len(axes))
	h.Int("NAXIS1", 0)
	for i, axis := range axes {
		h.Int("NAXIS"+strconv.Itoa(i+2), axis.length)
	}
	h.True("GROUPS")
	h.Int("PCOUNT", len(names))
	h.Int("GCOUNT", groups)
	h.True("EXTEND")
	for i, axis := range axes {
		n := strconv.Itoa(i + 2)
		h.Text("CTYPE"+n, axis.name)
		h.Float("CRVAL"+n, axis.first)
		h.Float("CDELT"+n, axis.step)
		h.Float("CRPIX"+n, 1)
	}
	for i, name := range names {
		n, zero := strconv.Itoa(i+1), 0.0
		if i == slices.Index(names, "DATE") {
			zero, _ = uv.JulianDate(w.start)
		}
		h.Text("PTYPE"+n, name)
		h.Float("PSCAL"+n, 1)
		h.Float("PZERO"+n, zero)
	}
	h.Text("OBJECT", cmp.Or(w.Pointing, "unnamed"))
	h.Text("TELESCOP", w.telescope())
	h.Text("INSTRUME", "Skyledger")
	h.Text("OBS_ID", w.Observation)
	h.Text("DATE-OBS", w.start.UTC().Format(time.DateOnly))
	h.Float("EPOCH", 2000)
	h.Text("RADESYS", "icrs") // pyuvdata knows only the lower case
	h.Text("BUNIT", "UNCALIB")
	return h.Bytes()
}

func (w *writer) antennaTable() []byte {
	// Names are 8 bytes by custom. The column widens for longer ones, since cutting could merge them.
	width := 8
	for _, s := range w.Stations {
		width = max(width, len(fits.ASCII(s.Name)))
	}
	h := fits.Table("AIPS AN", len(w.Stations),
		fits.Column{Name: "ANNAME", Count: width, Type: 'A'},
		fits.Column{Name: "STABXYZ", Count: 3, Type: 'D', Unit: "METERS"},
		fits.Column{Name: "NOSTA", Count: 1, Type: 'J'},
		fits.Column{Name: "MNTSTA", Count: 1, Type: 'J'},
		fits.Column{Name: "STAXOF", Count: 1, Type: 'E', Unit: "METERS"},
		fits.Column{Name: "POLTYA", Count: 1, Type: 'A'},
		fits.Column{Name: "POLAA", Count: 1, Type: 'E', Unit: "DEGREES"},
		fits.Column{Name: "POLTYB", Count: 1, Type: 'A'},
		fits.Column{Name: "POLAB", Count: 1, Type: 'E', Unit: "DEGREES"})
	midnight := w.start.UTC().Truncate(24 * time.Hour)
	epoch := w.Earth.At(midnight)
	for i, key := range []string{"ARRAYX", "ARRAYY", "ARRAYZ"} {
		h.Float(key, w.Reference[i])
	}
	h.Float("GSTIA0", epoch.SiderealTime(sky.FromGeodetic(0, 0, 0))/degree)
	h.Float("DEGPDY", 360.9856473663)
	h.Float("FREQ", w.FrequenciesHz[0])
	h.Text("RDATE", midnight.Format(time.DateOnly))
	h.Float("UT1UTC", epoch.UT1MinusUTC())
	h.Float("IATUTC", sky.TAIMinusUTC(midnight))
	for _, key := range []string{"POLARX", "POLARY", "DATUTC"} {
		h.Float(key, 0)
	}
	h.Text("TIMESYS", "UTC")
	h.Text("ARRNAM", w.telescope())
	h.Text("FRAME", "ITRF")
	h.Text("XYZHAND", "RIGHT")
	h.Text("POLTYPE", "X-Y LIN")
	h.Int("NO_IF", len(w.Windows()))
	h.Int("NUMORB", 0)
	h.Int("NOPCAL", 0)
	h.Int("FREQID", 1)

	// Offsets are turned about the pole, so that x lies in the reference's meridian.
	sin, cos := math.Sincos(math.Atan2(w.Reference[1], w.Reference[0]))
	var rows []byte
	for i, s := range w.Stations {
		r := s.ITRF.Sub(w.Reference)
		name := fits.ASCII(s.Name)
		rows = append(append(rows, name...), make([]byte, width-len(name))...)
		rows = fits.AppendD(rows, cos*r[0]+sin*r[1], cos*r[1]-sin*r[0], r[2])
		rows = fits.AppendE(fits.AppendJ(fits.AppendJ(rows, i+1), 0), 0)
		rows = fits.AppendE(append(rows, 'X'), 0)
		rows = fits.AppendE(append(rows, 'Y'), 90)
	}
	return slices.Concat(h.Bytes(), rows, fits.Padding(int64(len(rows))))
}

func (w *writer) frequencyTable() []byte {
	windows := w.Windows()
	n := len(windows)
	h := fits.Table("AIPS FQ", 1,
		fits.Column{Name: "FRQSEL", Count: 1, Type: 'J'},
		fits.Column{Name: "IF FREQ", Count: n, Type: 'D', Unit: "HZ"},
		fits.Column{Name: "CH WIDTH", Count: n, Type: 'E', Unit: "HZ"},
		fits.Column{Name: "TOTAL BANDWIDTH", Count: n, Type: 'E', Unit: "HZ"},
		fits.Column{Name: "SIDEBAND", Count: n, Type: 'J'})
	h.Int("NO_IF", n)
	row := fits.AppendJ(nil, 1)
	for _, window := range windows {
		row = fits.AppendD(row, w.FrequenciesHz[window.First*w.Channels]-w.FrequenciesHz[0])
	}
	row = slices.Concat(row,
		slices.Repeat(fits.AppendE(nil, float32(w.ChannelWidthHz)), n),
		slices.Repeat(fits.AppendE(nil, float32(w.ChannelWidthHz*float64(w.windowChannels()))), n),
		slices.Repeat(fits.AppendJ(nil, 1), n))
	return slices.Concat(h.Bytes(), row, fits.Padding(int64(len(row))))
}
