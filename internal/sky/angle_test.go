package sky

import (
	"encoding"
	"math"
	"math/rand/v2"
	"testing"
)

type angleText[T any] interface {
	*T
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

func checkSpellings[T ~float64, P angleText[T]](t *testing.T, good map[float64][]string, bad map[string][]string) {
	for want, texts := range good {
		for _, text := range texts {
			var got T
			// A few roundings of a number up to 360.
			if err := P(&got).UnmarshalText([]byte(text)); err != nil || math.Abs(float64(got)/degree-want) > 1e-12 {
				t.Errorf("%s: got %v degrees, %v; want %v", text, float64(got)/degree, err, want)
			}
		}
	}
	for part, texts := range bad {
		for _, text := range texts {
			wantError(t, text, P(new(T)).UnmarshalText([]byte(text)), part)
		}
	}
}

func TestRightAscensionsAsPeopleWriteThem(t *testing.T) {
	checkSpellings[RightAscension](t, map[float64][]string{
		123.4: {"08h13m36s", "08:13:36", "08 13 36", "8h 13m 36.000s", "8h13.6m", "8:13.6", "08H13M36", "8ʰ13ᵐ36ˢ",
			"123.4deg", "123.4 °", "123d24m", "123.4", " 123.4\n"},
		123: {"8.2h"}, 2.15 / degree: {"2.15rad"}, 0: {"0", "00:00:00"}, 360: {"24h", "360"}, 8.2: {"8.2deg"},
	}, map[string][]string{
		"write 8.2h or 8.2deg": {"8.2"}, "hours or degrees": {"24", "1e-3"},
		"outside": {"25h", "123:24:00", "-1deg", "361"}, "under 60": {"08:60:00", "8h13m60s"},
		"not a right ascension": {"", "NaN", "inf", "8h13s", "0x10"},
	})
}

func TestLatitudesAsPeopleWriteThem(t *testing.T) {
	checkSpellings[Latitude](t, map[float64][]string{
		48.2: {"+48d12m00s", "48:12:00", "+48 12 00", "48°12′00″", `48° 12' 00"`, "48d12'00''", "48.2", "48deg12m"},
		-0.4: {"-00d24m", "-00:24:00", "−00:24:00", "–0°24′", "- 0 24", "-.4", "-24arcmin"},
		90:   {"90", "90:00:00", "5400arcmin"}, -90: {"-90d"},
	}, map[string][]string{
		"outside": {"90:00:01", "-91", "2rad"}, "hours": {"3h12m"}, "under 60": {"48:12:60"},
		"last field": {"48:12.5:30"}, "form": {"48:-12:00", "--4", "48,2", "48.12.00", "48.5:12", "48:"},
	})
}

func TestAnglesTakeSmallUnits(t *testing.T) {
	checkSpellings[Angle](t, map[float64][]string{
		0.5:  {"0.5", "30arcmin", "30'", "1800 arcsec", "1800″", "1.8e6mas", "0:30"},
		-270: {"-270", "-18h"},
	}, map[string][]string{"none of the units": {"30m", "5s", "3km"}, "too large": {"1e999"}})
}

func checkRoundTrip[T ~float64, P angleText[T]](t *testing.T, value T) {
	t.Helper()
	var back T
	text, err := P(&value).MarshalText()
	if err == nil {
		err = P(&back).UnmarshalText(text)
	}
	if err != nil || math.Float64bits(float64(back)) != math.Float64bits(float64(value)) {
		t.Fatalf("%v became %s and then %v, %v", float64(value), text, float64(back), err)
	}
}

func TestAnglesSurviveTextExactly(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		checkRoundTrip(t, RightAscension(rng.Float64()*2*math.Pi))
		checkRoundTrip(t, Latitude((rng.Float64()-0.5)*math.Pi))
		checkRoundTrip(t, Angle(math.Ldexp(rng.NormFloat64(), rng.IntN(2000)-1000)))
	}
	_, err := Angle(math.NaN()).MarshalText()
	wantError(t, "NaN", err, "not finite")
}

func FuzzAngles(f *testing.F) {
	for _, seed := range []string{"08h13m36s", "−00:24:00", "48°12′00″", "1e308rad", "1e308h", "24h", "-0", "5mas"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var ra RightAscension
		var lat Latitude
		var angle Angle
		// A refusal leaves zero, which passes the same checks.
		_, _, _ = ra.UnmarshalText(text), lat.UnmarshalText(text), angle.UnmarshalText(text)
		if !(ra >= 0 && ra <= 2*math.Pi && math.Abs(float64(lat)) <= math.Pi/2) {
			t.Fatalf("got %v and %v", ra, lat)
		}
		checkRoundTrip(t, ra)
		checkRoundTrip(t, lat)
		checkRoundTrip(t, angle)
	})
}
