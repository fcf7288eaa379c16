package recording

import (
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Summary is what a recording holds. A stream is one polarisation of one beamlet.
type Summary struct {
	Path       string `json:"path"`
	Format     string `json:"format"`
	Compressed bool   `json:"compressed"`
	StationID  int    `json:"station_id"`
	ClockMHz   int    `json:"clock_mhz"`

	StartTime    string  `json:"start_time"` // in TimeLayout
	DurationS    float64 `json:"duration_s"`
	SampleRateHz float64 `json:"sample_rate_hz"`
	Bits         int     `json:"bits"`
	Complex      bool    `json:"complex"`

	Beamlets      int `json:"beamlets"`
	Polarisations int `json:"polarisations"`
	Streams       int `json:"streams"`

	Packets          int64 `json:"packets"`
	SamplesPerStream int64 `json:"samples_per_stream"` // from the first to the last, gaps included
	MissingSamples   int64 `json:"missing_samples"`    // of those, the ones that no sound packet holds

	MeanPower []float64 `json:"mean_power"` // [beamlet][polarisation]: mean |z|² of the samples that are there
	Warnings  []string  `json:"warnings"`
}

// WriteText writes the summary for a person to read.
func (s *Summary) WriteText(w io.Writer) error {
	var text strings.Builder
	line := func(label, layout string, values ...any) {
		fmt.Fprintf(&text, "%-13s%s\n", label, fmt.Sprintf(layout, values...))
	}
	kind := s.Format
	if s.Compressed {
		kind += ", compressed with zstd"
	}
	line("File", "%q", s.Path)
	line("Format", "%s", kind)
	line("Station id", "%d", s.StationID)
	line("Start", "%s", s.StartTime)
	line("Duration", "%.6f s", s.DurationS)
	line("Sample rate", "%s Hz (%d MHz clock)", strconv.FormatFloat(s.SampleRateHz, 'f', -1, 64), s.ClockMHz)
	line("Streams", "%d: %d beamlets x %d polarisations, %d-bit complex",
		s.Streams, s.Beamlets, s.Polarisations, s.Bits)
	line("Packets", "%d", s.Packets)
	line("Samples", "%d in each stream, %d of them missing", s.SamplesPerStream, s.MissingSamples)
	for pol := range s.Polarisations {
		var sum float64
		peak := pol
		for i := pol; i < len(s.MeanPower); i += s.Polarisations {
			sum += s.MeanPower[i]
			if s.MeanPower[i] > s.MeanPower[peak] {
				peak = i
			}
		}
		line("Power "+"XY"[pol:pol+1], "mean %.4f, highest %.4f in beamlet %d",
			sum/float64(s.Beamlets), s.MeanPower[peak], peak/s.Polarisations)
	}
	for _, warning := range s.Warnings {
		line("Warning", "%s", warning)
	}
	_, err := io.WriteString(w, text.String())
	return err
}
