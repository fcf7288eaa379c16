package recording

import (
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
)

// SettingsOf is what a config says about every recording.
func SettingsOf(in config.Input) format.Settings {
	return format.Settings{SampleRateHz: in.SampleRateHz, Bits: in.Bits, Channels: in.Channels, Date: in.Date,
		Encoding: in.Encoding, Order: in.Order, UnixSeconds: in.LeapSeconds == "ignored", Port: in.Port}
}
