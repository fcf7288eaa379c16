package psrfits

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/fits"
	"github.com/skyledger/skyledger/internal/format/sigproc"
)

const degree = math.Pi / 180

func primaryHeader(in sigproc.Header) []byte {
	h := &fits.Header{}
	h.True("SIMPLE")
	h.Int("BITPIX", 8)
	h.Int("NAXIS", 0)
	h.True("EXTEND")
	ra, dec := beam.FormatRA(in.RA), beam.FormatDec(in.Dec)
	for _, card := range [][2]string{
		{"HDRVER", "6.1"}, {"FITSTYPE", "PSRFITS"}, {"OBS_MODE", "SEARCH"}, {"OBSERVER", "unknown"},
		{"PROJID", in.Observation}, {"TELESCOP", cmp.Or(in.Telescope, "unknown")}, {"FRONTEND", "unknown"},
		{"BACKEND", "Skyledger"}, {"FD_POLN", "LIN"}, {"DATE-OBS", in.Start.UTC().Format("2006-01-02T15:04:05")},
		{"SRC_NAME", in.Name}, {"COORD_MD", "J2000"}, {"RA", ra}, {"DEC", dec}, {"STT_CRD1", ra}, {"STT_CRD2", dec},
		{"TRK_MODE", "TRACK"}, {"CAL_MODE", "OFF"},
	} {
		h.Text(card[0], card[1])
	}
	h.Float("EQUINOX", 2000)
	h.Float("OBSFREQ", (in.FirstHz+in.StepHz*float64(in.Channels-1)/2)/1e6)
	h.Float("OBSBW", in.StepHz*float64(in.Channels)/1e6)
	h.Int("OBSNCHAN", in.Channels)
	h.Float("SCANLEN", float64(in.Samples)*in.SampleSeconds)
	for _, key := range []string{"CHAN_DM", "BMAJ", "BMIN", "BPA", "BE_DELAY"} {
		h.Float(key, 0)
	}
	day, since := beam.MJD(in.Start)
	h.Int("STT_IMJD", int(day))
	h.Int("STT_SMJD", int(since/time.Second))
	h.Float("STT_OFFS", (since % time.Second).Seconds())
	return h.Bytes()
}

func tableHeader(in sigproc.Header, rowSamples int) []byte {
	values := in.Channels * in.Components
	h := fits.Table("SUBINT", int((in.Samples-1)/int64(rowSamples)+1),
		fits.Column{Name: "TSUBINT", Count: 1, Type: 'D', Unit: "s"},
		fits.Column{Name: "OFFS_SUB", Count: 1, Type: 'D', Unit: "s"},
		fits.Column{Name: "TEL_AZ", Count: 1, Type: 'E', Unit: "deg"},
		fits.Column{Name: "TEL_ZEN", Count: 1, Type: 'E', Unit: "deg"},
		fits.Column{Name: "DAT_FREQ", Count: in.Channels, Type: 'D', Unit: "MHz"},
		fits.Column{Name: "DAT_WTS", Count: in.Channels, Type: 'E'},
		fits.Column{Name: "DAT_OFFS", Count: values, Type: 'E'},
		fits.Column{Name: "DAT_SCL", Count: values, Type: 'E'},
		fits.Column{
			Name: "DATA", Count: values * rowSamples, Type: 'B',
			Dim: fmt.Sprintf("(%d,%d,%d)", in.Channels, in.Components, rowSamples),
		})
	h.Text("INT_TYPE", "TIME")
	h.Text("INT_UNIT", "SEC")
	h.Text("SCALE", "FluxDen")
	h.Text("POL_TYPE", map[int]string{1: "AA+BB", 4: "IQUV"}[in.Components])
	h.Int("NPOL", in.Components)
	h.Float("TBIN", in.SampleSeconds)
	h.Int("NBIN", 1)
	h.Int("NBITS", 8)
	h.Int("SIGNINT", 0)
	h.Float("ZERO_OFF", 0)
	h.Int("NSUBOFFS", 0)
	h.Int("NCHAN", in.Channels)
	h.Float("CHAN_BW", in.StepHz/1e6)
	h.Int("NCHNOFFS", 0)
	h.Int("NSBLK", rowSamples)
	h.Int("NSTOT", int(in.Samples))
	return h.Bytes()
}
