package uv

import (
	"slices"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/sky"
)

func TestWindowsAreEqualRisingRuns(t *testing.T) {
	for _, c := range []struct {
		subbands []float64
		want     []Window
	}{
		{[]float64{3, 4, 5}, []Window{{0, 3}}},
		{[]float64{7, 8, 1, 2}, []Window{{0, 2}, {2, 2}}},
		{[]float64{1, 2, 9}, []Window{{0, 1}, {1, 1}, {2, 1}}},
		{[]float64{2, 1}, []Window{{0, 1}, {1, 1}}},
		{[]float64{1, 1}, []Window{{0, 1}, {1, 1}}},
	} {
		h := Header{Channels: 2, ChannelWidthHz: 1e5 / 3}
		for _, s := range c.subbands {
			h.FrequenciesHz = append(h.FrequenciesHz, 1e11+2*s*h.ChannelWidthHz, 1e11+(2*s+1)*h.ChannelWidthHz)
		}
		if got := h.Windows(); !slices.Equal(got, c.want) {
			t.Errorf("subbands %v give %v, want %v", c.subbands, got, c.want)
		}
	}
}

func TestUVWWithoutADirectionIsEastNorthUp(t *testing.T) {
	site, enu := sky.FromGeodetic(2, -0.5, 100), sky.Vector{10, -200, 3}
	h := Header{Reference: site, Stations: []Station{{ITRF: sky.FromENU(site, enu)}}}
	if got := h.UVW(time.Unix(0, 0))[0]; got.Sub(enu).Norm() > 1e-8 { // ITRF positions round to 1 nm
		t.Errorf("got %v, want %v", got, enu)
	}
}

func TestJulianDateStretchesADayWithALeapSecond(t *testing.T) {
	for noon, want := range map[time.Time][2]float64{
		time.Date(2000, 1, 1, 13, 0, 0, 0, time.FixedZone("", 3600)): {2451544.5, 0.5},
		time.Date(2016, 12, 31, 12, 0, 0, 0, time.UTC):               {2457753.5, 43200.0 / 86401},
	} {
		if midnight, fraction := JulianDate(noon); [2]float64{midnight, fraction} != want {
			t.Errorf("%v gives %v + %v, want %v", noon, midnight, fraction, want)
		}
	}
}
