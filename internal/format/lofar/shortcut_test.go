package lofar

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
)

func TestTheShortCutAgreesWithTheFullJudgement(t *testing.T) {
	const packets, secondSamples = 400, 195312
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		h := Header{ClockMHz: 160 + 40*random.IntN(2), Bits: 4 << random.IntN(3), Beamlets: 1 + random.IntN(4)}
		first := int64(1e9*secondSamples) + random.Int64N(secondSamples)
		var data []byte
		for i := range packets {
			next := NewHeader(first+int64(i)*PacketSamples, h.ClockMHz, h.Bits, h.Beamlets)
			switch seed % 8 { // runs of headers that follow each other and are still not sound
			case 0:
				next.Seconds = UnsetClock
			case 1:
				next.Sequence = uint32(secondSamples + (i-packets/4)*PacketSamples)
			case 2:
				next.PayloadError = i < packets/4
			}
			data = next.Append(data)
			if random.IntN(10) == 0 { // a header among the samples, which counts only if the next does not follow
				data = append(next.Append(data), make([]byte, h.PayloadBytes()-HeaderBytes)...)
			} else {
				data = append(data, make([]byte, h.PayloadBytes())...)
			}
		}
		for range 40 {
			data[(2+random.IntN(packets-2))*h.PacketBytes()+random.IntN(HeaderBytes)] ^= 1 << random.IntN(8)
		}
		quick, err := NewReader(bytes.NewReader(data))
		if err != nil {
			t.Fatal(err)
		}
		full, _ := NewReader(bytes.NewReader(data))
		for err == nil {
			want, wantErr := full.judge()
			got, gotErr := quick.Next()
			if !reflect.DeepEqual([]any{got, gotErr, quick.Damage()}, []any{want, wantErr, full.Damage()}) {
				t.Fatalf("seed %d: got %+v and %v, want %+v and %v", seed, got, gotErr, want, wantErr)
			}
			err = wantErr
		}
	}
}
