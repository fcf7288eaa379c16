package recording

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Summary is what a recording holds. A stream is one polarisation of one beamlet or channel.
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

	Beamlets      int `json:"beamlets"` // of a file of LOFAR packets; otherwise 0
	Channels      int `json:"channels"` // in a thread
	Polarisations int `json:"polarisations"`
	Streams       int `json:"streams"`

	ThreadIDs []int    `json:"thread_ids,omitempty"`
	Stations  []string `json:"stations,omitempty"` // as far as the headers name them

	Packets          int64 `json:"packets"`
	SamplesPerStream int64 `json:"samples_per_stream"` // from the first to the last, gaps included
	MissingSamples   int64 `json:"missing_samples"`    // of those, the ones that no sound packet holds

	MeanPower  []float64     `json:"mean_power"` // mean |z|² of the samples that are there; for LOFAR, [beamlet][polarisation]
	Histogram  []Bin         `json:"histogram"`
	StreamList []StreamLabel `json:"stream_list,omitempty"` // in the order of MeanPower, for the other formats
	Warnings   []string      `json:"warnings"`
}

// StreamLabel says which stream one is.
type StreamLabel struct {
	Thread   int     `json:"thread"`
	Station  string  `json:"station,omitempty"`
	Channel  int     `json:"channel"`
	Pol      int     `json:"polarisation"`
	CentreHz float64 `json:"frequency_hz,omitempty"`
	Inverted bool    `json:"inverted,omitempty"`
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
	line("Start", "%s", s.StartTime)
	line("Duration", "%.6f s", s.DurationS)
	rate := strconv.FormatFloat(s.SampleRateHz, 'f', -1, 64) + " Hz"
	if s.ClockMHz != 0 {
		rate += fmt.Sprintf(" (%d MHz clock)", s.ClockMHz)
	}
	line("Sample rate", "%s", rate)
	line("Samples", "%d in each stream, %d of them missing", s.SamplesPerStream, s.MissingSamples)
	if s.Beamlets > 0 {
		s.describeBeamlets(line)
	} else {
		s.describeThreads(line)
	}
	label := "Levels"
	for _, bar := range bars(s.Histogram) {
		line(label, "%s", bar)
		label = ""
	}
	for _, warning := range s.Warnings {
		line("Warning", "%s", warning)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

type lineWriter func(label, layout string, values ...any)

func (s *Summary) describeBeamlets(line lineWriter) {
	line("Station id", "%d", s.StationID)
	line("Streams", "%d: %d beamlets x %d polarisations, %d-bit complex",
		s.Streams, s.Beamlets, s.Polarisations, s.Bits)
	line("Packets", "%d", s.Packets)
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
}

func (s *Summary) describeThreads(line lineWriter) {
	const listed = 32
	kind := map[bool]string{true: "complex", false: "real"}[s.Complex]
	line("Streams", "%d, of %d-bit %s samples: threads %d, channels %d, polarisations %d", s.Streams, s.Bits, kind,
		len(s.ThreadIDs), s.Channels, s.Polarisations)
	if len(s.ThreadIDs) > 1 {
		line("Threads", "%s", strings.Trim(fmt.Sprint(s.ThreadIDs), "[]"))
	}
	if len(s.Stations) > 0 {
		line("Stations", "%s", strings.Join(s.Stations, " "))
	}
	if first, last := s.StreamList[0], s.StreamList[s.Streams-1]; first.CentreHz != 0 {
		band := fmt.Sprintf("%.10g", first.CentreHz/1e6)
		if last.CentreHz != first.CentreHz {
			band += fmt.Sprintf(" to %.10g", last.CentreHz/1e6)
		}
		line("Centres", "%s MHz, %s sideband", band, map[bool]string{true: "lower", false: "upper"}[first.Inverted])
	}
	if s.Streams <= listed {
		line("Power", "%s", strings.Trim(fmt.Sprintf("%.5g", s.MeanPower), "[]"))
		return
	}
	var sum float64
	for _, power := range s.MeanPower {
		sum += power
	}
	peak := s.StreamList[slices.Index(s.MeanPower, slices.Max(s.MeanPower))]
	line("Power", "mean %.5g, lowest %.5g, highest %.5g in thread %d, channel %d, polarisation %d", sum/float64(s.Streams),
		slices.Min(s.MeanPower), slices.Max(s.MeanPower), peak.Thread, peak.Channel, peak.Pol)
}
