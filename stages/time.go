package stages

import (
	"math/big"
	"time"
)

// Rate is a subband's sample rate, exactly: Samples in Seconds. A sample index counts samples since the epoch,
// and is too large for a float64 to turn into a time.
type Rate struct {
	Samples, Seconds int64

	// Epoch is the Unix time of index 0, in nanoseconds. One near the data keeps indices small at any rate.
	Epoch int64
}

// Hz is the rate as a number.
func (r Rate) Hz() float64 { return float64(r.Samples) / float64(r.Seconds) }

// Time is the time of a sample index, to the nearest nanosecond.
func (r Rate) Time(index int64) time.Time { return r.Centre(index, index) }

// Centre is the middle of the sample indices [from, to), to the nearest nanosecond.
func (r Rate) Centre(from, to int64) time.Time {
	ns := roundedRatio(big.NewInt(from+to), r.Seconds*1e9, 2*r.Samples)
	ns.Add(ns, big.NewInt(r.Epoch))
	seconds, rest := new(big.Int).DivMod(ns, big.NewInt(1e9), new(big.Int))
	return time.Unix(seconds.Int64(), rest.Int64()).UTC()
}

// Index is the index of the sample nearest to a time.
func (r Rate) Index(t time.Time) int64 {
	ns := new(big.Int).Mul(big.NewInt(t.Unix()), big.NewInt(1e9))
	ns.Add(ns, big.NewInt(int64(t.Nanosecond())-r.Epoch))
	return roundedRatio(ns, r.Samples, r.Seconds*1e9).Int64()
}

// Count is the whole number of samples nearest to a duration.
func (r Rate) Count(d time.Duration) int64 {
	return roundedRatio(big.NewInt(int64(d)), r.Samples, r.Seconds*1e9).Int64()
}

// Duration is how long a number of samples lasts.
func (r Rate) Duration(samples int64) time.Duration {
	return time.Duration(roundedRatio(big.NewInt(samples), r.Seconds*1e9, r.Samples).Int64())
}

// roundedRatio overwrites x with x × times / over, halves rounded up.
func roundedRatio(x *big.Int, times, over int64) *big.Int {
	x.Mul(x, big.NewInt(times)).Add(x, big.NewInt(over/2))
	return x.Div(x, big.NewInt(over))
}

// Timeline cuts an observation into integrations, and each integration into time steps of nearly equal length.
// A time step is one block of each lane. Samples count from the observation's start.
type Timeline struct {
	Stride             int64 // samples in a spectrum
	IntegrationSpectra int64
	IntegrationSteps   int64
}

// NewTimeline cuts each integration into as few steps as keep them within maxSpectra.
func NewTimeline(stride, integrationSpectra, maxSpectra int64) Timeline {
	return Timeline{stride, integrationSpectra, (integrationSpectra + maxSpectra - 1) / maxSpectra}
}

// IntegrationSamples is the length of an integration.
func (t Timeline) IntegrationSamples() int64 { return t.IntegrationSpectra * t.Stride }

// MaxStepSamples is the length of the longest step.
func (t Timeline) MaxStepSamples() int64 {
	return (t.IntegrationSpectra + t.IntegrationSteps - 1) / t.IntegrationSteps * t.Stride
}

// Integration is the one that a step belongs to.
func (t Timeline) Integration(step int64) int64 { return step / t.IntegrationSteps }

// EndsIntegration reports whether a step is the last of its integration.
func (t Timeline) EndsIntegration(step int64) bool { return (step+1)%t.IntegrationSteps == 0 }

// First is a step's first sample.
func (t Timeline) First(step int64) int64 {
	within := step % t.IntegrationSteps * t.IntegrationSpectra / t.IntegrationSteps
	return t.Integration(step)*t.IntegrationSamples() + within*t.Stride
}

// StepAt is the step that holds a sample, which must not be negative.
func (t Timeline) StepAt(sample int64) int64 {
	spectrum := sample % t.IntegrationSamples() / t.Stride
	within := ((spectrum+1)*t.IntegrationSteps - 1) / t.IntegrationSpectra
	return sample/t.IntegrationSamples()*t.IntegrationSteps + within
}
