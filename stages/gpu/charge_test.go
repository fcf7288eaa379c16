package gpu

import (
	"reflect"
	"testing"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/randomblock"
)

func TestOverrunJoinsWhatIngestHasChargedToIt(t *testing.T) {
	plan, err := randomblock.Plan(randomblock.Shape{Stations: 1, Channels: 2, Spectra: 4}, 1)
	if err != nil {
		t.Fatal(err)
	}
	flag := func(cause flagging.Cause, ranges ...flagging.Range) flagging.Flag {
		f := flagging.Flag{Cause: cause, Ranges: ranges}
		for _, r := range ranges {
			f.Samples += (r.To - r.From) * int64(plan.Lanes[0].Subbands())
		}
		return f
	}
	missing := flag(flagging.Missing, flagging.Range{From: 10, To: 20})
	record := flagging.Block{Samples: 100,
		Flags: []flagging.Flag{missing, flag(flagging.Overrun, flagging.Range{From: 50, To: 70})}}
	chargeRest(&record, plan, flagging.Overrun)
	want := []flagging.Flag{missing, flag(flagging.Overrun, flagging.Range{To: 10}, flagging.Range{From: 20, To: 100})}
	if !reflect.DeepEqual(record.Flags, want) {
		t.Errorf("got %+v, want %+v", record.Flags, want)
	}
}
